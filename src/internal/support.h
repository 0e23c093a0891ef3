/* The internal interface, part 1: helpers that know nothing of engines, such as errors, text and arenas. */
#ifndef SMF_INTERNAL_SUPPORT_H
#define SMF_INTERNAL_SUPPORT_H

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/inputs.h"
#include "base/system.h"
#include "base/text.h"
#include "base/utf8.h"
#include "config/json_writer.h"

#endif
