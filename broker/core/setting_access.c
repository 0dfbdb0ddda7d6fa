#include "broker/core/setting.h"

const struct setting_list access_settings = {NULL, 0};
