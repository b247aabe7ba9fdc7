#include "csrc/core/operand.h"

#include "csrc/core/arithmetic.h"

namespace blit {

Operand host_operand(Address address, Element element, Action action, Element dst) {
  const Element wanted = operand_element(action, dst);
  return {read_element(address, element, wanted), 0, wanted};
}

}  // namespace blit
