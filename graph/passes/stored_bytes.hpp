// Finds the bytes behind a dequantised value, however many stages the model spells it in.
#pragma once

#include "graph/passes/dataflow.hpp"

namespace nt {

/// The value (stored - zero) × scale.
struct StoredBytes {
  Expr stored;  ///< A uint8 or an int8. Where the value is padded with 0, this is a choice between a load and `zero`.
  Expr zero;    ///< Of the same type.
  Expr scale;   ///< A float32, or null for 1.

  /// The same value with bytes of this type.
  StoredBytes as(DType type) const;
};

std::optional<StoredBytes> find_stored_bytes(const Dataflow& flow, const Expr& value);

}  // namespace nt
