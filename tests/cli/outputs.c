/* No output destroys an input, a stream's content or a link. */
#include "cli/commands.h"

#include "base/arithmetic.h"

/* No name has an ending that gives its kind away. */
static void write_project(void) {
    scratch_file("k.cpp", "#include \"v.inc\"\nextern \"C\" __global__ void k(int *out) { *out = VALUE; }\n");
    scratch_file("v.inc", "#define VALUE 1\n");
    scratch_file("times", "{\"format\": \"smforge-timings\", \"format_version\": 1, \"measurements\": []}");
    scratch_file("profile",
                 "targets: ./card\nmodel: model\ntimings: times\nkernels: {name: k, source: k.cpp}\n");
    output_of("smforge --sim l4 probe --json >card && mkdir model && cp '" SMF_SOURCE_DIR
              "/configs/models/llama-3-8b.json' model/config.json");
}

static void write_engine(void) {
    write_small_profile();
    output_of("smforge build small.yaml -o e && smforge --sim l4 probe --json >card");
}

static void assert_keeps(const char *file, const char *command, const char *cause) {
    output_of(test_text("cp %s kept", file));
    assert_refused(command, 2, cause);
    output_of(test_text("cmp %s kept", file));
}

Test(outputs, build_replaces_nothing_that_the_profile_names_under_any_name) {
    static const char *const inputs[] = {"profile", "k.cpp", "v.inc", "times", "card", "model/config.json"};
    write_project();
    for (size_t i = 0; i < SMF_COUNT_OF(inputs); i++) {
        output_of(test_text("ln -sf %s soft && ln -f %s hard", inputs[i], inputs[i]));
        const char *names[] = {inputs[i], "soft", "hard", test_text("/dev/fd/3 3>>%s", inputs[i])};
        for (size_t j = 0; j < SMF_COUNT_OF(names); j++)
            assert_keeps(inputs[i], test_text("SMFORGE_NVRTC=./absent smforge build profile -o %s", names[j]),
                         "would overwrite");
    }
    assert_keeps("k.cpp", "smforge tune profile -o k.cpp", "k.cpp");
}

Test(outputs, reports_replace_no_input_even_after_an_error) {
    write_engine();
    assert_keeps("card", "smforge check e --device ./card --junit card", "would overwrite an input");
    assert_keeps("card", "smforge verify e --device ./card --junit card", "would overwrite an input");
    assert_keeps("card", "smforge --sim ./card verify e --junit card", "would overwrite an input");
    assert_keeps("card", "smforge check e --device ./absent,./card@550 --junit card", "absent");
    scratch_file("fleet", "l4\n./saved\n");
    output_of("cp card saved");
    assert_keeps("fleet", "smforge check e --fleet fleet --junit fleet", "would overwrite an input");
    assert_keeps("saved", "smforge check e --fleet fleet --junit saved", "would overwrite an input");
    assert_keeps("e", "smforge inspect e --html /dev/stdout >>e", "would overwrite an input");
    output_of("cp \"$(command -v smforge)\" own");
    assert_keeps("own", "./own merge e -o own", "this program");
}

Test(outputs, extract_replaces_neither_the_engine_nor_another_output) {
    write_engine();
    const char *kernel =
        json_at(output_of("smforge inspect e --extract out --json"), "/targets/0/kernels/0/name");
    const char *ptx = test_text("out/sm_89/%s.ptx", kernel);
    assert_keeps(ptx, test_text("smforge inspect e --extract out --html %s", ptx), "another output");
    output_of(test_text("ln -sf %s.cubin %s", kernel, ptx));
    assert_refused("smforge inspect e --extract out", 2, "another output");
    output_of(test_text("ln -sf ../../e %s", ptx));
    assert_keeps("e", "smforge inspect e --extract out", "would overwrite an input");
}

Test(outputs, an_open_stream_keeps_what_it_holds) {
    static const char *const redirections[] = {"/dev/stdout >>log", "/dev/stderr 2>>log",
                                               "/dev/fd/5 5>>log",  "/proc/self/fd/5 5<>log",
                                               "log >>log",         "/dev/stdout | cat >>log"};
    write_engine();
    const char *xml = output_of("smforge check e --device l4 -q --junit xml && cat xml");
    for (size_t i = 0; i < SMF_COUNT_OF(redirections); i++) {
        scratch_file("log", "earlier\n");
        output_of(test_text("smforge check e --device l4 --junit %s", redirections[i]));
        cr_expect_str_eq(read_text_file(scratch_path("log")), test_text("earlier\n%s", xml), "%s",
                         redirections[i]);
    }
    assert_keeps("log", "smforge check e --device l4 --junit /dev/stdin <log", "open for writing");
    assert_keeps("log", "smforge check e --device l4 --json --junit /dev/stdout >>log",
                 "both write to standard output");
}

Test(outputs, an_engine_on_standard_output_is_whole) {
    write_engine();
    output_of("smforge build small.yaml -o /dev/stdout >copy && cmp e copy");
    output_of("smforge merge e -o /dev/stdout | cmp e -");
    cr_assert_eq(run_command("smforge build small.yaml -o /dev/stdout >mixed 2>&1").status, 2);
}

Test(outputs, a_link_stays_a_link) {
    write_engine();
    output_of("mkdir sub && ln -s sub/second first && ln -s ../made sub/second && ln -s loop loop && ln -s "
              "absent/e lost");
    for (int run = 0; run < 2; run++)
        output_of("smforge build small.yaml -o first && test -L first -a -L sub/second && cmp e made");
    assert_refused("smforge build small.yaml -o loop", 3, "symbolic links");
    assert_refused("smforge build small.yaml -o lost", 3, "create its folder");
    output_of("test -L loop -a -L lost");
}

Test(outputs, an_earlier_output_is_replaced_whatever_its_name) {
    write_engine();
    for (int run = 0; run < 2; run++)
        output_of("smforge build small.yaml -o e.json && smforge check e --device l4 --junit l4 && smforge "
                  "inspect e --html page.h --extract out");
    output_of("smforge build small.yaml -o e 3<e");
}
