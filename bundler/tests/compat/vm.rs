//! A virtual machine that release 1 booted, and whose agent is release 1's.

use crate::lifecycle::carry_on_from_release_1;
use crate::product::Product;

#[test]
fn a_machine_is_carried_on_from_release_1() {
    carry_on_from_release_1(&Product::in_vm("shop"));
}
