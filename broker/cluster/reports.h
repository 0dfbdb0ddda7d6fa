#pragma once

#include "broker/core/slot_reports.h"

extern const struct slot_reports cluster_slot_reports;
