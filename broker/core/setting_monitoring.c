#include "broker/core/setting.h"

const struct setting_list monitoring_settings = {NULL, 0};
