#include "verify/engines.h"

#include "compile/build.h"
#include "plan/planner.h"
#include "verify/rig.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

/* Lives until the test's process ends. */
static smf_arena kept;

static smf_route first_match(const smf_op_plan *op, const char *glob) {
    for (size_t i = 0; i < op->route_count; i++)
        if (fnmatch(glob, op->routes[i].variant, 0) == 0)
            return op->routes[i];
    cr_assert_fail("no eligible variant matches %s", glob);
    return (smf_route){0};
}

smf_plan *plan_variants(const char *profile, const char *globs) {
    smf_error error;
    smf_config *config = NULL;
    smf_build_spec spec;
    smf_plan *plan = NULL;
    ASSERT_OK(smf_config_load(scratch_file("profile.yaml", profile), &config, &error));
    ASSERT_OK(smf_config_settle(config, NULL, &kept, &spec, &error));
    ASSERT_OK(smf_plan_from_spec(&spec, SMF_PLAN_EVERY_VARIANT, &plan, &error));
    smf_config_destroy(config);

    smf_target_plan *target = plan->targets, whole = *target;
    smf_op_plan chosen = target->ops[0];
    chosen.routes = smf_arena_alloc(&kept, chosen.route_count, sizeof(smf_route));
    chosen.route_count = 0;
    for (const char *glob = globs; *glob; glob += strcspn(glob, " "), glob += strspn(glob, " "))
        chosen.routes[chosen.route_count++] =
            first_match(target->ops, test_text("%.*s", (int)strcspn(glob, " "), glob));
    chosen.routes = verify_keep_routes(&kept, &whole, &chosen, target);
    target->ops[0] = chosen;
    return plan;
}

smf_engine *build_variants(const char *profile, const char *globs) {
    smf_error error;
    smf_engine *engine = NULL;
    smf_plan *plan = plan_variants(profile, globs);
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);
    return engine;
}

static const char *edited(const char *text, const fault *planted) {
    regex_t regex;
    cr_assert_eq(regcomp(&regex, planted->pattern, REG_EXTENDED | REG_NEWLINE), 0, "%s: bad pattern",
                 planted->name);
    char *bytes = NULL;
    size_t size = 0, count = 0;
    FILE *result = open_memstream(&bytes, &size);
    for (regmatch_t match; regexec(&regex, text, 1, &match, 0) == 0; text += match.rm_eo, count++)
        fprintf(result, "%.*s%s", (int)match.rm_so, text, planted->replacement);
    fputs(text, result);
    fclose(result);
    regfree(&regex);
    cr_assert_gt(count, 0, "%s: the code no longer has '%s'; plant this fault another way", planted->name,
                 planted->pattern);
    text = test_text("%s", bytes);
    free(bytes);
    return text;
}

static const char *ptx_of(const smf_kernel *kernel) {
    smf_error error;
    char *bytes = NULL;
    ASSERT_OK(smf_blob_unpack(&kernel->ptx, &bytes, &error));
    const char *text = test_text("%s", bytes);
    free(bytes);
    return text;
}

static const smf_embedded_file *edited_sources(const fault *planted) {
    size_t count = 0;
    while (smf_kernel_files[count].name)
        count++;
    smf_embedded_file *files = smf_arena_copy(&kept, smf_kernel_files, count + 1, sizeof *files),
                      *file = files;
    while (file->name && strcmp(file->name, planted->file) != 0)
        file++;
    cr_assert_not_null(file->name, "%s: there is no kernels/%s", planted->name, planted->file);
    file->text = edited(file->text, planted);
    file->size = strlen(file->text);
    return files;
}

/* Compiles the one kernel alone, with all the registers that the edit may need. */
static const char *recompiled(const smf_plan *plan, smf_kernel kernel, const fault *planted) {
    smf_error error;
    smf_engine *engine = NULL;
    smf_target_plan target = plan->targets[0];
    kernel.register_budget = 255;
    target.kernels = &kernel;
    target.kernel_count = 1;
    target.op_count = 0;
    smf_plan single = {.name = plan->name, .targets = &target, .target_count = 1, .cpu = plan->cpu};
    ASSERT_OK(smf_build_from_sources(&single, edited_sources(planted), NULL, &engine, &error));
    const char *ptx = ptx_of(smf_engine_plan(engine)->targets[0].kernels);
    smf_engine_close(engine);
    return ptx;
}

static smf_engine *with_target(const smf_engine *engine, smf_target_plan *target) {
    smf_error error;
    smf_plan plan = *smf_engine_plan(engine);
    smf_engine *changed = NULL;
    plan.targets = target;
    ASSERT_OK(smf_engine_from_plan(&plan, &changed, &error));
    return changed;
}

smf_engine *plant(const smf_engine *engine, const fault *planted) {
    smf_error error;
    smf_target_plan target = smf_engine_plan(engine)->targets[0];
    smf_kernel *kernel = target.kernels =
        smf_arena_copy(&kept, target.kernels, target.kernel_count, sizeof *kernel);
    while (kernel < target.kernels + target.kernel_count && fnmatch(planted->kernel, kernel->name, 0) != 0)
        kernel++;
    cr_assert_lt(kernel, target.kernels + target.kernel_count, "%s: no kernel is %s", planted->name,
                 planted->kernel);

    const char *sound = ptx_of(kernel);
    const char *faulty =
        planted->file ? recompiled(smf_engine_plan(engine), *kernel, planted) : edited(sound, planted);
    cr_assert(strcmp(sound, faulty) != 0, "%s: the edit does not reach %s", planted->name, kernel->name);
    ASSERT_OK(smf_blob_pack(&kept, faulty, strlen(faulty), &kernel->ptx, &error));
    return with_target(engine, &target);
}

smf_engine *with_first_route(const smf_engine *engine,
                             void (*change)(smf_route *route, smf_launch *launches)) {
    smf_target_plan target = smf_engine_plan(engine)->targets[0];
    smf_op_plan op = target.ops[0];
    target.ops = &op;
    op.routes = smf_arena_copy(&kept, op.routes, op.route_count, sizeof(smf_route));
    op.routes->launches =
        smf_arena_copy(&kept, op.routes->launches, op.routes->launch_count, sizeof(smf_launch));
    change(op.routes, op.routes->launches);
    return with_target(engine, &target);
}

json_object *verify_with(const smf_engine *engine, verify_options options) {
    smf_error error;
    json_object *report = NULL;
    options.simulator_path = SIMULATOR_PATH;
    options.command = "smforge verify test.engine";
    ASSERT_OK(verify_engine(engine, &options, &report, &error));
    return report;
}

json_object *find_check(json_object *report, const char *name) {
    json_object *target = json_object_array_get_idx(cli_member(report, "targets"), 0), *found = NULL;
    CLI_EACH(check, cli_member(target, "checks"))
        if (strcmp(cli_string(check, "check"), name) == 0 && (!found || !cli_bool(check, "passed")))
            found = check;
    return found;
}

const char *failures_of(json_object *report) {
    const char *text = "";
    CLI_EACH(target, cli_member(report, "targets"))
        CLI_EACH(check, cli_member(target, "checks"))
            if (!cli_bool(check, "passed"))
                text = test_text("%s\n%s: %s", text, cli_string(check, "check"),
                                 cli_string(check, "first_failure"));
    return text;
}

bool matches(const char *text, const char *pattern) {
    regex_t regex;
    cr_assert_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0, "bad pattern %s", pattern);
    bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

void save_engine(smf_engine *engine, const char *name) {
    smf_error error;
    ASSERT_OK(smf_engine_save(engine, scratch_path(name), &error));
    smf_engine_close(engine);
}

json_object *parse_json(const char *text) {
    json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *document = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    json_tokener_free(tokener);
    cr_assert_not_null(document, "this is not JSON: %.2000s", text);
    return document;
}
