// Gives a definition to each import of a vendor's symbol that no object defines.
//
// The loader shows an object before it maps that object's dependencies, and gives no sign between
// mapping the last and relocating the first. So an import is defined as soon as it seems to be
// missing, and that is undone if a later object has it.
#pragma once

#include "sim/runtime/loader/imports.h"
#include "sim/runtime/loader/vendors.h"

namespace hazard::standin {

class MissingImports {
  public:
    // The object's definitions count from now on.
    void add_definitions(const link_map& object);
    void define_for(const link_map& importer, const Vendor& vendor);

    // The objects so far have all their dependencies.
    void settle() { unsettled_.clear(); }
    void forget(const link_map& object);

  private:
    struct DefinedImport {
        Import import;
        Symbol original;
    };

    bool is_defined(std::string_view name) const;

    std::vector<const link_map*> definers_;
    std::map<const link_map*, std::vector<DefinedImport>> unsettled_;
};

} // namespace hazard::standin
