/* The engine reader, and all that a program may do with an engine short of running its GPU code. */
#include "fuzz/readers/properties.h"
#include "fuzz/readers/readers.h"

#include "engine/engine.h"
#include "engine/screen.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void put_64(uint8_t *at, uint64_t value) {
    for (int i = 0; i < 8; i++, value >>= 8)
        at[i] = (uint8_t)value;
}

/* By the format's specification, without the library's writer. */
void fuzz_repair_engine(uint8_t *bytes, size_t size) {
    if (size < 32)
        return;
    for (size_t at = 32; at + 16 <= size;) {
        uint8_t *section = bytes + at;
        size_t payload = section[12] | section[13] << 8 | section[14] << 16 | (size_t)section[15] << 24;
        at += 16 + payload;
        if (at <= size)
            put_64(section, XXH64(section + 8, 8 + payload, 0));
    }
    put_64(bytes + 16, size);
    put_64(bytes + 24, XXH64(bytes, 24, 0));
}

static void require_saved_as(const smf_engine *engine, const uint8_t *bytes, size_t size) {
    smf_error error;
    void *saved = NULL;
    size_t saved_size = 0;
    REQUIRE_OK(smf_engine_to_memory(engine, &saved, &saved_size, &error));
    REQUIRE(saved_size == size && memcmp(saved, bytes, size) == 0);
    smf_free(saved);
}

static void require_same_report(const smf_engine *a, const smf_engine *b) {
    char *first = fuzz_plan_report(smf_engine_plan(a)), *second = NULL;
    smf_error error;
    if (!smf_engine_equal(a, b)) {
        REQUIRE_OK(smf_plan_to_json(smf_engine_plan(b), &second, &error));
        REQUIRE(strcmp(first, second) == 0);
    }
    free(first);
    free(second);
}

static void require_no_change(const smf_engine *before, const smf_engine *after) {
    smf_error error;
    smf_diff_summary summary = {.struct_size = sizeof summary};
    REQUIRE_OK(smf_engine_diff(before, after, NULL, &summary, NULL, &error));
    REQUIRE(summary.identical == smf_engine_equal(before, after) && !summary.numerics_changed &&
            !summary.breaking);
}

/* Writing the plan again loses nothing that was read, and a merge refuses just where it would lose more. */
static void require_round_trip(const smf_engine *engine) {
    smf_error error;
    smf_engine *rewritten = NULL, *merged = NULL;
    REQUIRE_OK(smf_engine_from_plan(smf_engine_plan(engine), &rewritten, &error));
    require_same_report(engine, rewritten);
    require_no_change(engine, rewritten);
    const smf_engine *parts[] = {engine, rewritten};
    smf_merge_options any_targets = {.struct_size = sizeof any_targets,
                                     .targets = &(smf_compute_capability){0}};
    REQUIRE(ACCEPTS(smf_engine_merge_with_options(parts, 2, &any_targets, &merged, &error)) ==
            smf_engine_equal(engine, rewritten));
    REQUIRE(!merged || smf_engine_equal(merged, engine));
    smf_engine_close(merged);
    smf_engine_close(rewritten);
}

/* Opening screens only plans that are larger than a fuzzer's. */
static bool passes_screening(const uint8_t *bytes, size_t size) {
    smf_arena arena = {0};
    smf_sections sections;
    bool passes = smf_sections_read((smf_bytes){bytes, size}, &arena, &sections, NULL) == SMF_OK &&
                  smf_plan_screen(&sections, NULL) == SMF_OK;
    smf_arena_release(&arena);
    return passes;
}

static bool open_and_use(const uint8_t *bytes, size_t size) {
    smf_error error;
    smf_engine *engine = NULL;
    bool opened = ACCEPTS(smf_engine_from_memory(bytes, size, &engine, &error));
    REQUIRE(opened == (engine != NULL));
    REQUIRE(opened == passes_screening(bytes, size));
    if (!opened) {
        REQUIRE(error.status == SMF_ERROR_INPUT || error.status == SMF_ERROR_UNSUPPORTED);
        return false;
    }
    require_saved_as(engine, bytes, size);
    require_round_trip(engine);
    fuzz_call_everything(engine);
    smf_engine_close(engine);
    return true;
}

bool fuzz_engine(const uint8_t *bytes, size_t size) {
    if (size == 0)
        return open_and_use(bytes, size);
    uint8_t *repaired = malloc(size);
    REQUIRE(repaired);
    memcpy(repaired, bytes, size);
    fuzz_repair_engine(repaired, size);
    if (memcmp(repaired, bytes, size) != 0)
        REQUIRE(!open_and_use(bytes, size));
    bool opened = open_and_use(repaired, size);
    free(repaired);
    return opened;
}
