// CK's build generates this file. It only says which types and kernels are switched on.
#pragma once

#define CK_ENABLE_BF16 1
#define CK_ENABLE_BF8 1
#define CK_ENABLE_DL_KERNELS 1
#define CK_ENABLE_FP16 1
#define CK_ENABLE_FP32 1
#define CK_ENABLE_FP8 1
#define CK_ENABLE_INT8 1
#define CK_USE_WMMA 1
#define CK_USE_XDL 1
