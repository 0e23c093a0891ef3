/* However a source names a header, its code follows the file, and a probe takes nvcc's branch or is refused.
 */
#include "cli/commands.h"

#include "base/arithmetic.h"

#define KERNEL "\nextern \"C\" __global__ void k(int *out) { *out = VALUE; }\n"
#define BRANCHES "\n#define VALUE 1111\n#else\n#define VALUE 2222\n#endif"
#define BUILD "smforge build p.yaml --strict --cache cache -o e"

/* Each @ stands for the scratch folder. */
static void write_kernel(const char *source, const char *keys) {
    for (const char *mark; (mark = strchr(source, '@'));)
        source = test_text("%.*s%s%s", (int)(mark - source), source, scratch_path(""), mark + 1);
    scratch_file("k.cu", test_text("%s" KERNEL, source));
    scratch_file("p.yaml", test_text("targets: sm_75\nkernels: {name: k, source: k.cu, %s}\n", keys));
}

static void expect_value(const char *source, const char *value) {
    command_result result =
        run_command(BUILD " -q && smforge inspect e -q --extract out && cat out/sm_75/k.ptx");
    cr_expect(result.status == 0 && strstr(result.out, test_text(", %s;", value)), "%s\ndoes not give %s: %s",
              source, value, result.err);
}

static void expect_refusal(const char *source, const char *keys, const char *cause) {
    write_kernel(source, keys);
    command_result result = run_command(BUILD);
    cr_expect(result.status == 2 && strstr(result.err, cause), "%s\ngives %d: %s", source, result.status,
              result.err);
}

Test(custom_headers, the_cache_follows_a_header_however_it_is_included) {
    static const char *const sources[] = {
        "#define H \"@inc/v.h\"\n#include H",
        "/* c */ #include \"@inc/v.h\"",
        "/* two\n lines */ # /* c */ include /* c */ \"inc/v.h\" // c",
        "#inc\\\nlude \\\r\n \"@inc/\\\nv.h\"",
        "\f%:include <@inc/v.h>\r",
        "#include <./v.h>",
        "#define A B\n#define B <v.h>\n#include A",
        "#define NAME v\n#define H <NAME.h>\n#include H",
        "#include FROM_PROFILE",
        "#include \"names.h\"\n#include H",
        "#ifdef NO\n#define H \"absent.h\"\n#else\n#define H \"inc/v.h\"\n#endif\n#include H",
        "#include <next.h>",
        "static_assert(1'000 > '\"'); // /*\n#include \"@inc/v.h\"\n// */",
        "#if 0\nit isn't /*\n#endif\n#include \"@inc/v.h\"",
    };
    output_of("mkdir first inc");
    scratch_file("names.h", "#define H \"inc/v.h\"\n");
    scratch_file("first/next.h", "#if __has_include_next(<next.h>)\n#include_next <next.h>\n#endif\n");
    scratch_file("inc/next.h", "#if !__has_include_next(<next.h>)\n#include \"v.h\"\n#endif\n");
    for (size_t i = 0; i < SMF_COUNT_OF(sources); i++) {
        write_kernel(sources[i], "include: [first, inc], defines: {FROM_PROFILE: '\"v.h\"'}");
        scratch_file("inc/v.h", "#define VALUE 1111\n");
        expect_value(sources[i], "1111");
        scratch_file("inc/v.h", "#define VALUE 2222\n");
        expect_value(sources[i], "2222");
    }
}

Test(custom_headers, a_probe_follows_its_file_as_that_comes_and_goes) {
    static const char *const conditions[] = {
        "#if __has_include(\"fast.h\")",
        "#if __has_include ( /* c */ \"@fast.h\" )",
        "#if 0\n#elif defined(__has_include) && __has_\\\ninclude(<../fast.h>)",
        "#define H \"fast.h\"\n#if __has_include(H)",
        "#define H \"@fast.h\"\n#if __has_include(H)",
        "#define HAS(x) __has_include(x)\n#define TWO(a, b) HAS(a) && HAS(b)\n#if TWO(<../k.cu>, \"fast.h\")",
        "#include <probes.h>\n#if HAS_FAST",
        "#if FROM_PROFILE",
    };
    output_of("mkdir inc");
    scratch_file("inc/probes.h",
                 "#ifdef __has_include\n#define HAS_FAST __has_include(\"fast.h\")\n#endif\n");
    for (size_t i = 0; i < SMF_COUNT_OF(conditions); i++) {
        write_kernel(test_text("%s" BRANCHES, conditions[i]),
                     "include: inc, defines: {FROM_PROFILE: '__has_include(\"fast.h\")'}");
        scratch_file("fast.h", "\xFF is never read");
        expect_value(conditions[i], "1111");
        output_of("rm fast.h");
        expect_value(conditions[i], "2222");
    }
}

Test(custom_headers, a_probe_does_not_find_a_header_from_another_folder) {
    output_of("mkdir sub");
    scratch_file("v.h", "");
    scratch_file("sub/probe.h", "#if __has_include(\"v.h\") || __has_include(<v.h>)" BRANCHES "\n");
    write_kernel("#include \"v.h\"\n#include \"sub/probe.h\"", "");
    expect_value("a probe in sub", "2222");
    expect_refusal("#include \"v.h\"\n#define H <v.h>\n#if __has_include(H)" BRANCHES, "",
                   "means another file elsewhere");
}

Test(custom_headers, what_cannot_be_followed_is_refused_only_where_it_is_live) {
    static const char *const sources[] = {
        "#define TEXT(x) #x\n#include TEXT(@v.h)",
        "#define SAME(x) x\n#include SAME(\"@v.h\")",
        "#define TEXT(x) #x\n#if __has_include(TEXT(v.h))\n#endif",
        "#define HAS __has_include\n#if HAS(\"v.h\")\n#endif",
        "#define H <v__CUDA_ARCH__/__CUDA_ARCH__.h>\n#if __has_include(H)\n#endif",
    };
    scratch_file("v.h", "#define VALUE 1111\n");
    for (size_t i = 0; i < SMF_COUNT_OF(sources); i++) {
        expect_refusal(sources[i], "", "write the name out");
        write_kernel(test_text("#define VALUE 2222\n#ifdef NO\n%s\n#endif", sources[i]), "");
        expect_value(sources[i], "2222");
    }
    expect_refusal("#include \"/dev/null\"", "", "cannot open source file");
}

Test(custom_headers, text_that_looks_like_a_directive_is_left_alone) {
    scratch_file("bad.h", "\xFF is never read");
    write_kernel("/*\n#include \"bad.h\"\n*/\n// \\\n#include \"bad.h\"\n"
                 "static_assert(sizeof R\"x(\n#include <bad.h>\n)\"\n)x\" == 22);\n"
                 "static_assert(sizeof \"\\\n#include H __has_include(<v.h>)\" == 32);\n"
                 "#if __has_include(/*\n*/ \\\n<no//such.h>)\n#endif\nstatic_assert(__LINE__ == "
                 "16);\n#define VALUE 1111",
                 "include: .");
    expect_value("look-alikes", "1111");
}

Test(custom_headers, alternatives_get_the_headers_that_their_defines_name) {
    scratch_file("a.h", "#define VALUE 1111\n");
    scratch_file("b.h", "#define VALUE 2222\n");
    write_kernel("#include H",
                 "alternatives: [{targets: sm_90, defines: {H: '\"a.h\"'}}, {defines: {H: '\"b.h\"'}}]");
    expect_value("the second alternative", "2222");
}

Test(custom_headers, the_toolkit_beside_nvrtc_is_searched_last) {
    const char *source = "#if __has_include(<cuda_fp16.h>)\n#include "
                         "<cuda_fp16.h>\nstatic_assert(sizeof(__half) == 2);" BRANCHES;
    write_kernel(source, "");
    if (strstr(run_command(BUILD).err, "NVRTC has none beside it"))
        cr_skip_test("this NVRTC has no headers beside it");
    expect_value(source, "1111");
    output_of("mkdir inc");
    scratch_file("inc/cuda_fp16.h", "#define VALUE 2222\n");
    write_kernel("#include <cuda_fp16.h>\n#include <library_types.h>", "include: inc");
    expect_value("a header of the user's comes first", "2222");
}
