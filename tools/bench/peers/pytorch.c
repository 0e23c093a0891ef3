/* PyTorch's attention, int4 and grouped GEMM and chunked recurrence, through pytorch_peer.py. The script
 * stays running and answers one line for each request, so that its rounds alternate with ours. */
#include "bench/peers/peer.h"
#include "internal/support.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern const smf_embedded_file bench_script_files[];

enum {
    ANSWER_SECONDS = 120,
    LINE_SIZE = 512,
    EXPANDED_HEAD = 128, /* DeepSeek's qk_nope_head_dim and v_head_dim */
};

typedef struct pytorch {
    pid_t process;
    int socket; /* its standard input and output */
    char backend[BENCH_VERSION_SIZE];
} pytorch;

/* An answer is "ok TEXT" or "no REASON". Other lines are some library's chatter. */
static smf_status read_answer(const pytorch *torch, char *text, size_t size, smf_error *error) {
    char line[LINE_SIZE] = "";
    while (strncmp(line, "ok ", 3) != 0 && strncmp(line, "no ", 3) != 0) {
        size_t length = 0;
        for (char next = 0; next != '\n';) {
            if (recv(torch->socket, &next, 1, 0) != 1) {
                shutdown(torch->socket, SHUT_RDWR); /* so that a late answer is not taken for the next */
                return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "its script ended, or gave no answer in %d s",
                                ANSWER_SECONDS);
            }
            if (next != '\n' && length + 1 < sizeof line)
                line[length++] = next;
        }
        line[length] = '\0';
    }
    if (line[0] == 'n')
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s", line + 3);
    smf_format(text, size, "%s", line + 3);
    return SMF_OK;
}

static smf_status ask(const pytorch *torch, const char *request, char *answer, size_t size,
                      smf_error *error) {
    if (send(torch->socket, request, strlen(request), MSG_NOSIGNAL) < 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "its script has ended");
    return read_answer(torch, answer, size, error);
}

/* Starts the process with the socket as its stdin and stdout. Returns 0 or an errno value. */
static int spawn_on_socket(char *const *words, int socket, pid_t *process) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    for (int stream = STDIN_FILENO; !failure && stream <= STDOUT_FILENO; stream++)
        failure = posix_spawn_file_actions_adddup2(&actions, socket, stream);
    if (!failure)
        failure = posix_spawnp(process, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static smf_status open_peer(void *state, bench_rig *rig, const char *python, char version[BENCH_VERSION_SIZE],
                            smf_error *error) {
    pytorch *torch = state;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return SMF_FAIL(error, SMF_ERROR_SYSTEM, "cannot make a socket pair: %s", strerror(errno));
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    char ordinal[16];
    smf_format(ordinal, sizeof ordinal, "%d", rig->device.ordinal);
    char *words[] = {(char *)python, "-c", (char *)bench_script_files[0].text, ordinal, NULL};
    pid_t process = 0;
    int failure = spawn_on_socket(words, sockets[1], &process);
    close(sockets[1]);
    if (failure) {
        close(sockets[0]);
        return SMF_FAIL(error, SMF_ERROR_SYSTEM, "cannot run %s: %s; name an interpreter with --python",
                        python, strerror(failure));
    }
    *torch = (pytorch){.process = process, .socket = sockets[0]};
    return read_answer(torch, version, BENCH_VERSION_SIZE, error);
}

static void close_peer(void *state) {
    const pytorch *torch = state;
    if (!torch->process)
        return;
    close(torch->socket);
    kill(torch->process, SIGKILL); /* it holds nothing to save, and may be the one that hangs */
    waitpid(torch->process, NULL, 0);
}

static smf_status time_round(const void *state, double *seconds, smf_error *error) {
    char answer[32];
    SMF_TRY(ask(state, "time\n", answer, sizeof answer, error));
    *seconds = strtod(answer, NULL);
    return *seconds > 0 ? SMF_OK : SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "'%s' is not a time", answer);
}

static smf_status describe_int4(const bench_work *work, char request[LINE_SIZE], smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    if (op->input_dtype != SMF_DTYPE_BF16 || op->group_size == 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "its int4 kernel takes only bf16, and scales by group");
    smf_format(request, LINE_SIZE, "int4 %" PRId64 " %" PRId64 " %" PRId64 " %d %d\n", work->call.shape.rows,
               op->n, op->k, op->group_size, work->copies);
    return SMF_OK;
}

static smf_status describe_grouped(const bench_work *work, char request[LINE_SIZE], smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    if (op->input_dtype != SMF_DTYPE_BF16 || op->top_k > op->experts)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "its grouped kernel is timed only in bf16, with distinct choices");
    smf_format(request, LINE_SIZE, "grouped %" PRId64 " %d %d %" PRId64 " %" PRId64 " %d\n",
               work->call.shape.rows, op->top_k, op->experts, op->n, op->k, work->copies);
    return SMF_OK;
}

static smf_status describe_recurrence(const bench_work *work, char request[LINE_SIZE], smf_error *error) {
    (void)error;
    const smf_op_desc *op = &work->call.desc;
    const bench_group *group = &work->sizes.groups[0];
    smf_format(request, LINE_SIZE, "recurrence %s %d %" PRId64 " %" PRId64 " %d %d %d %d %d\n",
               smf_dtype_name(op->input_dtype), op->rule == SMF_RULE_GATED_DELTA, group->sequences,
               group->query_len, op->heads, op->kv_heads, op->head_dim, op->value_dim, work->copies);
    return SMF_OK;
}

static smf_status describe_attention(const bench_work *work, char request[LINE_SIZE], smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    const bench_group *group = &work->sizes.groups[0];
    bool is_masked = group->query_len > 1 && !op->non_causal;
    if (op->sinks || (op->spans && is_masked) || (op->chunk && op->chunk < group->kv_len))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "its fused kernels take no sinks, spans or chunks");
    if (op->softcap != 0 || (op->window && op->window < group->kv_len) ||
        (is_masked && group->query_len != group->kv_len))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "its fused kernels take no window, soft cap, or chunk after a cached prefix");
    smf_format(request, LINE_SIZE, "prepare %s %" PRId64 " %" PRId64 " %" PRId64 " %d %d %d %d %d\n",
               smf_dtype_name(op->input_dtype), group->sequences, group->query_len, group->kv_len, op->heads,
               op->kv_heads, op->head_dim, is_masked, work->copies);
    return SMF_OK;
}

/* The expanded form, which only prefill can afford. The operation does not say how wide its heads are. */
static smf_status describe_expanded(const bench_work *work, char request[LINE_SIZE], smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    const bench_group *group = &work->sizes.groups[0];
    if (op->top_k || group->query_len != group->kv_len)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "it stands in for latent attention only on whole prompts, without top_k");
    smf_format(request, LINE_SIZE, "prepare %s %" PRId64 " %" PRId64 " %" PRId64 " %d %d %d 1 %d %d\n",
               smf_dtype_name(op->input_dtype), group->sequences, group->query_len, group->kv_len, op->heads,
               op->heads, EXPANDED_HEAD + op->head_dim - op->latent_dim, work->copies, EXPANDED_HEAD);
    return SMF_OK;
}

static smf_status enter(void *state, bench_rig *rig, const bench_work *work, bench_contender *contender,
                        smf_error *error) {
    (void)rig;
    pytorch *torch = state;
    char request[LINE_SIZE];
    smf_op_kind kind = work->call.desc.kind;
    SMF_TRY((kind == SMF_OP_GEMM                 ? describe_int4
             : kind == SMF_OP_GROUPED_GEMM       ? describe_grouped
             : kind == SMF_OP_RECURRENCE         ? describe_recurrence
             : bench_is_latent(&work->call.desc) ? describe_expanded
                                                 : describe_attention)(work, request, error));
    SMF_TRY(ask(torch, request, torch->backend, sizeof torch->backend, error));
    *contender = (bench_contender){.name = torch->backend, .state = torch, .time_round = time_round};
    return SMF_OK;
}

const bench_peer bench_pytorch = {.title = "PyTorch",
                                  .state_size = sizeof(pytorch),
                                  .open = open_peer,
                                  .enter = enter,
                                  .close = close_peer};
