//! Tells the crate whether it is being optimised.
//!
//! The table of primitives is inlined wherever it is used, and the optimiser then cuts it down to
//! one entry. Without an optimiser, that would take minutes and megabytes of stack.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(optimized)");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level != "0") {
        println!("cargo::rustc-cfg=optimized");
    }
}
