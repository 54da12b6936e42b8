/* The whole plugin ABI. It is C99, and a plugin needs nothing else from Tenon. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include "tenon/abi/device.h"
#include "tenon/abi/extensions.h"
#include "tenon/abi/ir.h"
#include "tenon/abi/program.h"
#include "tenon/abi/request.h"
#include "tenon/abi/scheme.h"
#include "tenon/abi/table.h"
#include "tenon/abi/types.h"

#endif
