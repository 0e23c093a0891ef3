#include "cli/commands.h"

#include <stdlib.h>

static void build_small_engine(void) {
    write_small_profile();
    output_of("smforge build small.yaml -o e");
}

TestSuite(check, .init = build_small_engine);

Test(check, each_device_gets_its_code_or_a_cure) {
    command_result result =
        run_command("smforge check e --device 'l4, rtx-5090,t4,l4@470.57.02,cpu' --driver 13.0 --json");
    cr_assert_eq(result.status, 1);
    cr_assert_str_eq(json_at(result.out, "/devices/0/via"), "cubin");
    cr_assert_str_eq(json_at(result.out, "/devices/0/target"), "sm_89");
    cr_assert_str_eq(json_at(result.out, "/devices/0/prefix_continuation_bit_exact"), "true");
    cr_assert_str_eq(json_at(result.out, "/devices/1/via"), "ptx");
    cr_assert_str_eq(json_at(result.out, "/devices/2/runs"), "false");
    ASSERT_CONTAINS(json_at(result.out, "/devices/2/reason"), "add sm_75");
    ASSERT_CONTAINS(json_at(result.out, "/devices/3/reason"), "update the driver");
    cr_assert_str_eq(json_at(result.out, "/devices/4/via"), "cpu");
}

Test(check, it_agrees_with_the_runtime_on_every_gpu_of_a_saved_probe) {
    const char *probe = output_of("smforge --sim l4,t4 probe --engine e --json | tee fleet.json");
    const char *report = run_command("smforge check e --device fleet.json --json").out;
    cr_assert_str_eq(json_at(report, "/devices/0/runs"), "true");
    cr_assert_str_eq(json_at(report, "/devices/1/device"), "fleet.json#1");
    cr_assert_str_eq(json_at(report, "/devices/1/reason"),
                     json_at(probe, "/devices/1/properties/unavailable_reason"));
    output_of("smforge build small.yaml --target 75 -o older && smforge check older --device fleet.json");
}

Test(check, strict_fails_on_a_warning) {
    ASSERT_CONTAINS(output_of("smforge check e --device rtx-5090"), "warning");
    assert_refused("smforge check e --device rtx-5090 --strict", 1, "--strict");
    output_of("smforge check e --device l4 --strict");
}

Test(check, bad_lists_are_bad_usage) {
    assert_refused("smforge check e", 2, "add --device");
    assert_refused("smforge check e --device l4,,t4", 2, "empty entry");
    assert_refused("smforge check e --device l4@new", 2, "new");
    assert_refused("smforge check e --device l4 --junit e", 2, "would overwrite an input");
}

/* Read by a real XML parser: the suite's name, then each case with whether it failed. */
static const char *junit_cases(void) {
    return output_of(
        "python3 -c \"import xml.etree.ElementTree as t; s = t.parse('out.xml').find('testsuite'); "
        "print(ascii(s.get('name')), s.get('failures')); [print(c.get('name'), c.find('failure') is not "
        "None) for c in s]\"");
}

Test(check, junit_keeps_names_as_text) {
    run_command("name=$(printf '<a&\\042\\001\\377\\303\\251>') && cp e \"$name\" && smforge check \"$name\" "
                "--device l4,t4 --junit out.xml");
    cr_assert_str_eq(junit_cases(), "'smforge check <a&\"\\ufffd\\ufffd\\xe9>' 1\nl4 False\nt4 True\n");
}

Test(check, verify_writes_junit_too) {
    output_of("smforge verify e --junit out.xml --strict");
    ASSERT_CONTAINS(junit_cases(), "'smforge verify e' 0\n");
    ASSERT_CONTAINS(junit_cases(), "small: ");
}

Test(check, verify_takes_the_same_devices_and_drivers) {
    output_of("smforge --sim l4,t4 probe --json >fleet.json && smforge verify e --device fleet.json#0@13.0");
    command_result result = run_command("smforge verify e --device fleet.json");
    cr_assert_eq(result.status, 1);
    ASSERT_CONTAINS(result.out, "add sm_75");
    result = run_command("smforge verify e --device l4 --driver 470");
    cr_assert_eq(result.status, 1);
    ASSERT_CONTAINS(result.out, "update the driver");
}

Test(check, an_error_replaces_the_last_junit_report) {
    output_of("smforge check e --device l4 --junit out.xml");
    assert_refused("smforge verify absent --junit out.xml", 2, "absent");
    cr_assert_str_eq(junit_cases(), "'smforge verify absent' 1\nabsent True\n");
}

Test(assumed_driver, check_says_which_driver_its_yes_needs) {
    write_small_profile();
    output_of("smforge build small.yaml -o e");
    const char *report = output_of("smforge check e --device l4,cpu --json"),
               *needed = json_at(report, "/devices/0/min_driver");
    cr_assert_str_eq(json_at(report, "/devices/1/min_driver"), "");
    ASSERT_CONTAINS(output_of("smforge check e --device l4"),
                    test_text("this assumes CUDA %s (release", needed));
    cr_assert_null(strstr(output_of(test_text("smforge check e --device l4@%s", needed)), "assumes"));
    assert_refused(test_text("smforge check e --device l4@%ld.9", strtol(needed, NULL, 10) - 1), 1,
                   "does not run");
}
