// Splits PTX text into tokens.
#ifndef SMF_SIM_PTX_LEXER_H
#define SMF_SIM_PTX_LEXER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sim_text {
    const char *start;
    int length;
} sim_text;

#define SIM_TEXT_ARGUMENTS(text) (text).length, (text).start // for "%.*s"

typedef enum sim_token_kind {
    SIM_TOKEN_END,
    SIM_TOKEN_WORD, // a name, a directive, or an opcode with all its modifiers
    SIM_TOKEN_INTEGER,
    SIM_TOKEN_F32, // 0fXXXXXXXX
    SIM_TOKEN_F64, // 0dXXXXXXXXXXXXXXXX or a decimal fraction
    SIM_TOKEN_STRING,
    SIM_TOKEN_MARK, // any other character
} sim_token_kind;

typedef struct sim_token {
    sim_token_kind kind;
    sim_text text;
    uint64_t value; // of a number; the bits of a float
    uint32_t line;
} sim_token;

typedef struct sim_lexer {
    const char *next;
    uint32_t line;
    sim_token token; // the one not yet consumed
} sim_lexer;

void sim_lexer_start(sim_lexer *lexer, const char *text);

// Consumes the current token and returns it.
sim_token sim_lexer_take(sim_lexer *lexer);

// Consumes the current token if it is spelt so.
bool sim_lexer_accept(sim_lexer *lexer, const char *spelling);

bool sim_text_is(sim_text text, const char *spelling);
bool sim_text_equals(sim_text a, sim_text b);

#endif
