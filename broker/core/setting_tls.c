#include "broker/core/setting.h"

const struct setting_list tls_settings = {NULL, 0};
