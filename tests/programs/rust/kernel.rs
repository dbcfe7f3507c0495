//! A GPU kernel in Rust. It uses no library, so that any rustc can build it:
//!
//! RUSTC_BOOTSTRAP=1 rustc --target nvptx64-nvidia-cuda -C target-cpu=sm_75 --crate-type lib \
//!   -C debuginfo=line-directives-only -O --remap-path-prefix "$PWD=/build" \
//!   --emit asm=kernel.ptx kernel.rs
#![feature(no_core, lang_items, abi_ptx, intrinsics, rustc_attrs)]
#![allow(internal_features)]
#![no_core]

#[lang = "pointee_sized"]
trait PointeeSized {}
#[lang = "meta_sized"]
trait MetaSized: PointeeSized {}
#[lang = "sized"]
trait Sized: MetaSized {}
#[lang = "copy"]
trait Copy {}
impl Copy for u32 {}
impl Copy for *mut u32 {}

#[rustc_intrinsic]
unsafe fn volatile_store<T>(place: *mut T, value: T);

#[no_mangle]
pub unsafe extern "ptx-kernel" fn count(y: *mut u32) {
    volatile_store(y, 0x1234); // @first
    volatile_store(y, 0x2345); // @second
    volatile_store(y, 0x3456); // @third
}
