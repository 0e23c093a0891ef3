/* What `smforge help` prints about the whole program, made from the commands' own descriptions. */
#include "cli/arguments.h"

#include "cli/values.h"
#include "internal/support.h"

#define PURPOSE "Builds, checks and measures engines of GEMM and attention kernels for NVIDIA GPUs."
#define EXIT_STATUSES                                                                                        \
    "0 fine; 1 a check failed or a requirement cannot be met; 2 bad usage or input;\n3 the environment "     \
    "(driver, NVRTC, disk)."

static const struct {
    const char *name, *meaning;
} variables[] = {
    {"SMFORGE_DRIVER", "The CUDA driver library; by default libcuda.so.1."},
    {"SMFORGE_SELF_CHECK",
     "0 or 1: whether the library checks each kernel as it binds; by default on a real GPU."},
    {"SMFORGE_NVRTC",
     "The NVRTC library or its folder; by default toolkit, conda and wheel folders are searched."},
    {"SMFORGE_CACHE", "The compile cache's folder; by default smforge in the XDG cache folder."},
    {"SMFORGE_CACHE_LIMIT", "The compile cache's size, such as 200M; by default 1G."},
    {"SMFORGE_CUBLASLT", "The cuBLASLt library that bench compares with."},
    {"SMFORGE_OPENBLAS", "The OpenBLAS library that bench compares with."},
    {"SMFORGE_SIM_DEVICES", "The simulator's devices; --sim sets this and SMFORGE_DRIVER."},
    {"SMFORGE_SIM_DRIVER_VERSION", "The CUDA version or release of the simulator's driver; by default 13.0."},
    {"SMFORGE_SIM_SM_COUNT", "The SMs that every simulated device reports."},
    {"SMFORGE_SIM_SEED", "Fixes the simulator's order of blocks and warps."},
    {"SMFORGE_SIM_THREADS", "Host threads for one simulated launch."},
    {"SMFORGE_SIM_FAIL", "Driver calls that the simulator fails, such as cuInit=34."},
    {"SMFORGE_SIM_QUIET", "With 1, the simulator prints no faults or warnings."},
};

void cli_print_overview(const cli_command *const *commands, FILE *out) {
    fputs("usage: smforge [--sim LIST] COMMAND [OPTIONS]\n\n" PURPOSE "\n\n", out);
    for (; *commands; commands++)
        fprintf(out, "  %-9s%s\n", (*commands)->name, (*commands)->summary);
    fputs("\nsmforge COMMAND --help describes a command. smforge help man prints the manual page,\n"
          "smforge help completion a script for bash, and smforge --version the version.\n"
          "Exit status: " EXIT_STATUSES "\n",
          out);
}

/* Each line starts with an empty character, so that none reads as a request. */
static void print_roff(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '\n')
            fputs("\n\\&", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *meaning) {
    fputs(".TP\n.B\n", stdout);
    print_roff(term);
    print_roff(meaning);
}

static void print_option(const cli_option *option) {
    char usage[80];
    cli_format_option(option, usage, sizeof usage);
    print_entry(usage, option->help);
    if (option->choices) {
        puts(".br");
        print_roff(cli_choices_of(option).text);
    }
}

void cli_print_man_page(const cli_command *const *commands) {
    puts(".TH SMFORGE 1 \"\" \"smforge " SMF_VERSION
         "\"\n.SH NAME\nsmforge \\- build and check engines of GPU kernels\n"
         ".SH SYNOPSIS\n.B smforge\n.I COMMAND\n.RI [ OPTIONS ]\n.SH DESCRIPTION\n" PURPOSE "\n"
         "Results go to standard output, progress and errors to standard error.\nEvery command takes these "
         "options:");
    for (size_t i = 0; cli_option_at(NULL, i); i++)
        print_option(cli_option_at(NULL, i));
    puts(".SH COMMANDS");
    for (; *commands; commands++) {
        const cli_command *command = *commands;
        printf(".SS \"%s %s\"\n", command->name, command->operand ? command->operand : "");
        print_roff(command->summary);
        if (command->details)
            print_roff(command->details);
        for (size_t i = 0; cli_option_at(command, i) != cli_option_at(NULL, 0); i++)
            print_option(cli_option_at(command, i));
    }
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < SMF_COUNT_OF(variables); i++)
        print_entry(variables[i].name, variables[i].meaning);
    puts(".SH EXIT STATUS\n" EXIT_STATUSES);
}

static void print_option_names(const cli_command *command) {
    for (size_t i = 0; cli_option_at(command, i); i++)
        printf(" --%s", cli_option_at(command, i)->name);
}

static void print_device_names(void) {
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        printf(" sm_%d", (int)smf_compute_capability_at(i));
    for (size_t i = 0; smf_catalogue_name(i); i++)
        printf(" %s", smf_catalogue_name(i));
}

static void print_choices(const cli_command *command) {
    const cli_option *option = NULL;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
        if (!option->choices)
            continue;
        printf("    '%s --%s') words='", command->name, option->name);
        for (const char *letter = option->choices; *letter; letter++)
            putchar(*letter == '|' ? ' ' : *letter);
        puts("' ;;");
    }
}

void cli_print_completion(const cli_command *const *commands) {
    fputs("# Completion of smforge for bash, and for zsh after bashcompinit.\n"
          "_smforge() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} typed='' options='' words=''\n"
          "    local head=${word%\"${word##*,}\"}\n"
          "    for typed in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
          "        case $typed in\n",
          stdout);
    for (size_t i = 0; commands[i]; i++) {
        printf("        %s) options='", commands[i]->name);
        print_option_names(commands[i]);
        puts("' && break ;;");
    }
    fputs("        esac\n    done\n    if [[ -z $options ]]; then words='", stdout);
    for (size_t i = 0; commands[i]; i++)
        printf(" %s", commands[i]->name);
    print_option_names(NULL);
    fputs("'; elif [[ $word == -* ]]; then words=$options; fi\n"
          "    case \"$typed ${COMP_WORDS[COMP_CWORD-1]}\" in\n"
          "    'cache cache') [[ $word == -* ]] || words='info clear' ;;\n",
          stdout);
    for (size_t i = 0; commands[i]; i++)
        print_choices(commands[i]);
    fputs("    *' --target' | *' --device' | *' --sim') words='", stdout);
    print_device_names();
    puts("' ;;\n    esac\n"
         "    # shellcheck disable=SC2207 # no word has a space, and zsh lacks mapfile\n"
         "    COMPREPLY=($(compgen -P \"$head\" -W \"$words\" -- \"${word#\"$head\"}\"))\n"
         "}\ncomplete -o default -F _smforge smforge");
}
