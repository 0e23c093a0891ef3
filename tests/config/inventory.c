/* Fleet files as tools print them and people save them. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "config/fleet.h"
#include "support/support.h"

#include <stdio.h>

static smf_error error;

/* Returns "name/SMs/CUDA version" for each device, or the error. */
static const char *devices_at(const char *path, const char *driver) {
    smf_fleet *fleet = NULL;
    ASSERT_OK(smf_fleet_create(&fleet, &error));
    const char *text = smf_fleet_add_file(fleet, path, driver, &error) == SMF_OK ? "" : error.message;
    for (size_t i = 0; i < smf_fleet_count(fleet); i++) {
        const smf_device_properties *device = smf_fleet_at(fleet, i);
        text = test_text("%s%s%s/%d/%s", text, i ? " " : "", device->name, device->sm_count,
                         device->driver_version);
    }
    smf_fleet_destroy(fleet);
    return text;
}

static const char *devices_in(const char *text) {
    return devices_at(scratch_file("fleet.csv", text), NULL);
}

Test(inventory, the_outside_files_give_each_card_and_driver_once) {
    static const struct {
        const char *name;
        size_t count;
    } files[] = {{"smi", 5}, {"noheader", 5}, {"names", 5}, {"sheet", 4}};
    for (size_t i = 0; i < SMF_COUNT_OF(files); i++) {
        const char *path = shared_path(test_text("fleet/fleet-%s.csv", files[i].name));
        smf_fleet *fleet = NULL;
        ASSERT_OK(smf_fleet_create(&fleet, &error));
        ASSERT_OK(smf_fleet_add_file(fleet, path, NULL, &error));
        cr_assert_eq(smf_fleet_count(fleet), files[i].count, "%s", path);
        smf_fleet_destroy(fleet);
    }
}

Test(inventory, every_way_to_save_one_fleet_gives_that_fleet) {
    static const char *const files[] = {
        "name, driver_version\nNVIDIA L4, 550.120\nname, driver_version\nTesla T4, 580.95.05\nNVIDIA L4, "
        "550.120\n",
        "name,driver_version\nl4,550.120\ndriver_version,index,name\n580.95.05,0,Tesla T4",
        "0, NVIDIA L4, 8.9, 550.120, 23034 MiB\r0, Tesla T4, 7.5, 580.95.05, [N/A]\r",
        "\xEF\xBB\xBFsep=;\r\nOur "
        "GPUs;;\r\n;;\r\nName;GPU;Driver\r\nthor;L4;550,12\r\norin;T4;580.95.05\r\n;;\r\n",
        "GPU\tName\tDriver Version\n0\tL4\t550.120\n1\t\xC2\xA0T4 \t580.95.05\n",
        "Notes,GPU,Driver\n\"two\nlines, \"\"quoted\"\"\",L4,\"550,120\"\n19\" rack #2,T4,580.95.05\nno "
        "GPU,,\n",
        "GPU,Count,CUDA version\nL4,2,12.4\nT4,1,13\nTotal,3,\n",
        "GPU,Price,Treiber\nL4,499.99,550.120\nT4,449.00,580.95.05\n",
        "Rechner;Grafikkarte;Treiber\na;L4;550,120\nb;T4;580.95.05\n",
        "#,GPU,Driver\n#1,L4,550\n#2,T4,580\n",
        "# ours\nl4@550.120\xC2\xA0# since March, 2025\n\n  NVIDIA-L4 @ 550.120\nt4@13.0\n",
        "NAME     GPU.PRODUCT   CUDA.DRIVER-VERSION.FULL\nn-1      NVIDIA-L4     550.120\nn-2      <none>    "
        "    "
        "<none>\nn-3      Tesla-T4      580.95.05\n",
        "| GPU | Driver |\n|---|---|\n| L4 | 550.120 |\n| T4 | 580.95.05 |\n",
        "n1: name, driver_version\nn1: NVIDIA L4, 550.120\nn2: name, driver_version\nn2: Tesla T4, "
        "580.95.05\n",
        "      8 NVIDIA L4, 550.120\n      2 Tesla T4, 580.95.05\n",
    };
    for (size_t i = 0; i < SMF_COUNT_OF(files); i++)
        cr_assert_str_eq(devices_in(files[i]), "NVIDIA L4/58/12.4 Tesla T4/40/13.0", "%s gives %s", files[i],
                         devices_in(files[i]));
}

Test(inventory, a_compute_capability_is_not_taken_for_a_driver) {
    cr_assert_str_eq(devices_in("NVIDIA B200, 10.0\nrtx-5090, 12.0\nl4, 12.4\n"),
                     "NVIDIA B200/148/ NVIDIA GeForce RTX 5090/170/ NVIDIA L4/58/12.4");
}

Test(inventory, other_columns_settle_what_the_name_leaves_open) {
    cr_assert_str_eq(
        devices_in("name,compute_cap,memory.total [MiB]\nRTX 3080,8.6,12288 MiB\nRTX 6000,8.9,\n"
                   "NVIDIA Graphics Device,12,\nNVIDIA Thor,10.1,[N/A]\n"),
        "NVIDIA GeForce RTX 3080/70/ NVIDIA RTX 6000 Ada Generation/142/ NVIDIA Graphics Device/170/ "
        "NVIDIA Thor/20/");
}

Test(inventory, the_list_of_nvidia_smi_gives_slices_their_card) {
    cr_assert_str_eq(
        devices_in("GPU 0: NVIDIA A30 (UUID: GPU-1a)\n  MIG 1g.6gb      Device  0: (UUID: MIG-2b)\n"),
        "NVIDIA A30/56/ NVIDIA A30 MIG 1g.6gb/14/");
}

Test(inventory, the_table_of_sinfo_is_read) {
    cr_assert_str_eq(devices_in("NODELIST  GRES\nn[1-4]    gpu:l4:4(S:0-1)\nlogin     (null)\n"),
                     "NVIDIA L4/58/");
}

Test(inventory, a_default_driver_serves_only_rows_without_one) {
    const char *path = scratch_file("fleet.csv", "GPU,Driver\nL4,[N/A]\nT4,580\n");
    cr_assert_str_eq(devices_at(path, "550"), "NVIDIA L4/58/12.4 Tesla T4/40/13.0");
}

Test(inventory, every_column_of_cards_is_read) {
    static const char *const headers[] = {
        "GPU,GPU 2",    "GPU,GPU",         "GPU,Second GPU",   "GPU 0,GPU 1", "Primary GPU,Secondary GPU",
        "Card,Card #2", "GPU,Accelerator", "GPU name,2nd GPU", "GPU,",        "GPU,Display GPU",
        "Model,Model 2"};
    for (size_t i = 0; i < SMF_COUNT_OF(headers); i++) {
        const char *header = test_text("Host,%s,Driver\n", headers[i]);
        const char *read =
            devices_in(test_text("%sgpu01,L4,T4,580\n%sgpu02,,L4,550\ngpu03,L4,,580\n", header, header));
        cr_assert_str_eq(read, "NVIDIA L4/58/13.0 Tesla T4/40/13.0 NVIDIA L4/58/12.4", "%s: %s", header,
                         read);
        ASSERT_CONTAINS(devices_in(test_text("%sn1,L4,Quadro P620,580\n", header)), "'Quadro P620'");
    }
    cr_assert_str_eq(devices_in("GPU,compute_cap\nL4,8.9,T4\n"), "NVIDIA L4/58/ Tesla T4/40/");
    cr_assert_str_eq(devices_in("GPU node,Model,GPU,GPU vendor,GPU count,Network card,Rack,Driver\n"
                                "thor,T550,L4,NVIDIA,2,ConnectX-7,A2,580\n"),
                     "NVIDIA L4/58/13.0");
}

Test(inventory, only_the_installed_driver_is_taken) {
    static const char *const cases[][2] = {
        {"GPU,OFED driver,NVIDIA driver\nL4,23.10,535.183.01\n", "/12.2"},
        {"GPU,Target driver,Driver\nL4,580.95.05,535.183.01\n", "/12.2"},
        {"GPU,Target driver version,Driver\nL4,580.95.05,\n", "/12.4"},
        {"GPU,Driver,Driver version\nL4,535,535.183.01\n", "/12.2"},
        {"GPU,Driver in use\nL4,535\n", "/12.2"},
        {"GPU,OFED driver\nL4,23.10\n", "/12.4"},
        {"GPU,OFED driver,CUDA\nL4,23.10,12.2\n", "/12.2"},
        {"GPU,Driver,CUDA\nL4,,12.2\n", "/12.2"},
        {"GPU,TDP,Arch\nRTX 5090,575,12.0\n", "/12.4"},
        {"n1,L4,Ubuntu,22.04\n", "/12.4"},
        {"n1,L4,Debian,12.5,535\n", "/12.2"},
        {"n1,L4,prod,CUDA 12.2\n", "/12.2"},
        {"n1,L4,8,12.2\n", "/12.2"},
        {"GPU,Driver,Driver\nL4,580,535\n", "both 580 and 535 may be the driver"},
        {"GPU,New driver,Old driver\nL4,580,535\n", "both 580 and 535 may be the driver"},
        {"GPU,Target driver,CUDA\nL4,580,12.2\n", "both 580 and 12.2 may be the driver"},
        {"L4,580.95.05,537.70\n", "both 580.95.05 and 537.70 may be the driver"},
        {"n1,L4,Debian,12.5\n", "12.5 may be the driver"},
        {"Host,GPU,Version\nn1,L4,535\n", "535 may be the driver; if so, head its column with Driver"},
        {"Host,GPU,Version,Driver\nn1,L4,535,\n", "/12.4"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        ASSERT_CONTAINS(devices_at(scratch_file("fleet.csv", cases[i][0]), "550"), cases[i][1]);
}

Test(inventory, a_machine_that_failed_to_list_its_cards_is_an_error) {
    static const char *const failures[] = {
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
        "Failed to initialize NVML: Driver/library version mismatch",
        "n3: No devices were found",
        "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error",
        "bash: nvidia-smi: command not found",
    };
    static const char table[] = "index, name, driver_version\n0, NVIDIA L4, 580.95.05\n";
    for (size_t i = 0; i < SMF_COUNT_OF(failures); i++) {
        ASSERT_CONTAINS(devices_in(test_text("%s\n%s", failures[i], table)),
                        "fleet.csv:1:1: a machine gave an error");
        ASSERT_CONTAINS(devices_in(test_text("%s%s\n", table, failures[i])),
                        "fleet.csv:3:1: a machine gave an error");
    }
    ASSERT_CONTAINS(devices_in(test_text("%sConnection closed by remote host\n", table)), "fleet.csv:3:1:");
    cr_assert_str_eq(devices_in("GPU,Notes\nL4,No devices were found in May\n"), "NVIDIA L4/58/");
}

Test(inventory, a_row_with_a_driver_or_compute_capability_is_no_title) {
    static const char *const cases[][2] = {
        {"Quadro P620, 6.1, 535.183.01", "Quadro P620/"},
        {"Quadro P620, 6.1", "Quadro P620/"},
        {"Quadro P620, 535", "unknown target or device 'Quadro P620'"},
        {"Quadro P620@535.183.01", "unknown target or device 'Quadro P620'"},
        {"Quadro P620;535.183.01", "fleet.csv:1:1:"},
        {"GPU 0: Quadro P620 (UUID: GPU-1a)", "fleet.csv:1:1:"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        ASSERT_CONTAINS(devices_in(test_text("%s\nname, driver_version\nL4, 580.95.05\n", cases[i][0])),
                        cases[i][1]);
    cr_assert_str_eq(devices_in("Our fleet,2025\nVersion,1.2\nGPU,Driver\nL4,580\n"), "NVIDIA L4/58/13.0");
}

Test(inventory, a_saved_probe_lies_beside_the_file) {
    ASSERT_OK(smf_folder_create(scratch_path("site"), &error));
    scratch_file("site/a.json",
                 "{\"devices\": [{\"backend\": \"cuda\", \"properties\": {\"name\": \"X\", "
                 "\"compute_capability_major\": 8, \"compute_capability_minor\": 0, \"sm_count\": 3}}]}");
    cr_assert_str_eq(devices_at(scratch_file("site/fleet.txt", "a.json\nsm_75@550\n"), NULL),
                     "X/3/ Tesla T4/40/12.4");
}

Test(inventory, no_row_is_passed_over_in_silence) {
    static const char *const cases[][2] = {
        {"rtx-4009\nl4\n", "fleet.csv:1:1: unknown target or device 'rtx-4009'"},
        {"Type,Model\nGPU,l4\nGPU,Radeon\n", "fleet.csv:3:1: unknown target or device 'Radeon'"},
        {"GPU,Driver\nl4,580\n,550\n", "fleet.csv:3:1: this row has no card"},
        {"GPU,Driver\nl4,latest\n", "fleet.csv:2:1: 'latest' is not a driver version"},
        {"NVIDIA L4, 8.6, 580.95.05\n", "has compute capability 8.9, not 8.6"},
        {"thor, NVIDIA L4, 580.95.05\n", "both 'thor' and 'NVIDIA L4' are cards"},
        {"NVIDIA L4, 550.120, 450.00\n", "both 550.120 and 450.00 may be the driver"},
        {"GPU,Notes\nl4,\"open\nv100,\n", "fleet.csv:2:1: a quote that opens in this row"},
        {"GPU,Notes\nl4,\"open\nv100,\"shut\"\n", "fleet.csv:2:1: a quote that opens in this row"},
        {"./gpu\nl4\n", "fleet.csv:1:1:"},
        {"./gpu1\nl4\n", "fleet.csv:1:1:"},
        {"l4\nNo devices were found\n", "fleet.csv:2:1:"},
        {"name, driver_version\n# none yet\n", "lists no card"},
        {"", "lists no card"},
        {"{\"devices\": []}", "saved probe"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        ASSERT_CONTAINS(devices_in(cases[i][0]), cases[i][1]);
        cr_assert_null(strstr(devices_in(cases[i][0]), "NVIDIA L4/"), "a failure added a device");
    }
}

Test(inventory, too_many_distinct_rows_are_refused) {
    FILE *file = fopen(scratch_path("fleet.csv"), "w");
    cr_assert_not_null(file);
    for (int i = 0; i < 5000; i++)
        fprintf(file, "l4,580.%d.%d\n", i / 100, i % 100);
    cr_assert_eq(fclose(file), 0);
    ASSERT_CONTAINS(devices_at(scratch_path("fleet.csv"), NULL),
                    "fleet.csv:4097:1: more than the limit of 4096");
}
