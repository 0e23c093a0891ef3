/* Binding engines to a simulated card, with the self-check on. */
#ifndef SMF_TESTS_SELF_CHECK_FIXTURE_H
#define SMF_TESTS_SELF_CHECK_FIXTURE_H

#include "internal/calls.h"
#include "sim/control.h"
#include "verify/engines.h"

#define EVERY_KIND SMF_SOURCE_DIR "/tests/self_check/every-kind.yaml"

extern smf_error error;
extern smf_sim_control sim;
extern smf_driver *driver;

/* Makes the simulator that card, with nothing in its log. Every context must have been destroyed. */
void use_card(const char *card);
smf_plan *plan_file(const char *path, bool every_variant);
smf_engine *build_profile(const char *text);

smf_status bind_with(const smf_engine *engine, smf_self_check option, smf_context **context);
/* Binds with the check, and destroys the context. Either way, nothing may be left behind or reported. */
smf_status check_engine(const smf_engine *engine);
/* The check passes there, and launches every kernel of the engine's code for that card. */
void expect_proven(const smf_engine *engine, const char *card);
size_t launch_count(void);

#endif
