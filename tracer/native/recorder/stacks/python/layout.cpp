#include "recorder/stacks/python/layout.h"

namespace hazard::python {
namespace {

constexpr ThreadLayout kThread310{Runs::OneForEachFrame, 48, 24, false, 8};
constexpr ThreadLayout kThread311{Runs::EndAtMarkedFrame, 56, 8, true, 16};
constexpr ThreadLayout kThread312{Runs::EndAtEntryFrame, 56, 0, true, 8};
constexpr ThreadLayout kThread313{Runs::EndAtEntryFrame, 0, 72, false, 0};

// clang-format off
constexpr Layout kLayouts[] = {
    {10, false, kThread310, {32, 24, 96,  0},       {112, 104, 40, 120},                {48, 72}},
    {11, false, kThread311, {32, 48, 56, 69, 68},   {128, 112, 72, 136, 168, 184},      {48, 72}},
    {12, false, kThread312, { 0,  8, 56, 70},       {128, 112, 68, 136, 176, 192},      {40, 56}},
    {13, false, kThread313, { 0,  8, 56, 70},       {128, 112, 68, 136, 184, 200},      {40, 56}},
    {13, true,  kThread313, { 0,  8, 56, 70},       {144, 128, 84, 152, 200, 216},      {56, 72}},
    {14, false, kThread313, { 0,  8, 56, 74},       {128, 112, 68, 136, 192, 208},      {40, 56}},
    {14, true,  kThread313, { 0,  8, 56, 78, 0, 72}, {144, 128, 84, 152, 208, 232, 224}, {56, 72, 8}},
};
// clang-format on

} // namespace

const Layout* layout_of(unsigned major, unsigned minor, bool is_free_threaded) {
    for (const Layout& layout : kLayouts) {
        if (major == 3 && layout.minor_version == minor &&
            layout.is_free_threaded == is_free_threaded) {
            return &layout;
        }
    }
    return nullptr;
}

} // namespace hazard::python
