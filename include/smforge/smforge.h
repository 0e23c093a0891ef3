/* Everything that smforge offers. builder.h, compile_cache.h, config.h, diff.h and fleet.h need
 * libsmforge-builder; the rest is in libsmforge. */
#ifndef SMFORGE_SMFORGE_H
#define SMFORGE_SMFORGE_H

#include <smforge/builder.h>
#include <smforge/capabilities.h>
#include <smforge/compile_cache.h>
#include <smforge/compute_capability.h>
#include <smforge/config.h>
#include <smforge/custom.h>
#include <smforge/device.h>
#include <smforge/diff.h>
#include <smforge/engine.h>
#include <smforge/experts.h>
#include <smforge/fleet.h>
#include <smforge/grouped.h>
#include <smforge/latent.h>
#include <smforge/memory.h>
#include <smforge/op.h>
#include <smforge/pack.h>
#include <smforge/recurrent.h>
#include <smforge/rows.h>
#include <smforge/runtime.h>
#include <smforge/selection.h>
#include <smforge/status.h>

#endif
