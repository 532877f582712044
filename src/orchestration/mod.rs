//! The flow engine: each step of a [`Flow`] goes to the module of its kind.
//!
//! ```
//! use knarr::orchestration::{Registry, RunContext, run_ron};
//!
//! let mut context = RunContext::default();
//! run_ron(r#"[BootOS(backend: Kvm, os: "debian-12")]"#, &Registry::native_default(), &mut context)?;
//! assert_eq!(context.trace[0].kind, "KvmBoot");
//! assert!(!context.trace[0].outcome.real, "nothing starts while `boot` is off");
//! # Ok::<(), knarr::Error>(())
//! ```

mod context;
mod engine;
pub(crate) mod flow;
pub mod modules;
pub(crate) mod prepared;
mod registry;
mod session;
mod steering;

pub use context::{Dispatch, RunContext, StepOutcome};
pub use engine::{run_flow, run_ron};
pub use flow::{BootBackend, Flow, Step};
pub use registry::Registry;
pub use steering::SteeringModule;
