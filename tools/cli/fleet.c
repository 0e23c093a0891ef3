#include "cli/fleet.h"

#include "cli/messages.h"
#include "cli/values.h"

smf_status cli_read_fleet(const cli_call *call, const char *list, smf_fleet **fleet, smf_error *error) {
    const char *driver = cli_value(call, "driver"), *inventory = cli_value(call, "fleet");
    if (driver && !list && !inventory)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--driver applies to devices; name them with --device");
    SMF_TRY(smf_fleet_create(fleet, error));
    if (list)
        SMF_TRY(smf_fleet_add(*fleet, list, driver, error));
    return inventory ? smf_fleet_add_file(*fleet, inventory, driver, error) : SMF_OK;
}

void cli_remark_on_fleet(const smf_fleet *fleet) {
    for (size_t i = 0; i < smf_fleet_count(fleet); i++) {
        if (*smf_fleet_note(fleet, i))
            cli_note("smforge: note: %s: %s", smf_fleet_label(fleet, i), smf_fleet_note(fleet, i));
        if (*smf_fleet_warning(fleet, i))
            cli_warn("%s: %s", smf_fleet_label(fleet, i), smf_fleet_warning(fleet, i));
    }
}
