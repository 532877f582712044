//! WASM modules: WASI preview 1 commands, interpreted within their limits.

use anyhow::{Context, Result, anyhow, bail, ensure};
use wasmi::{CompilationMode, Config, Engine, ExternType, Instance, Module, ResumableCall, Store};
use wasmi_wasi::WasiCtxBuilder;
use wasmi_wasi::wasi_common::pipe::ReadPipe;

use super::folder;
use super::grants::grants;
use super::host::{self, Host};
use super::job::Job;

/// The fuel handed out between looks at the clock.
const FUEL_SLICE: u64 = 1_000_000;

/// Checks that `code` is a valid WASI command that imports only what Knarr provides. None of it runs.
pub fn validate(code: &[u8]) -> Result<()> {
    let module = compile(code)?;
    // Imports are matched before memory is allocated, and with no job all memory is refused.
    let mut store = host::store(module.engine(), WasiCtxBuilder::new().build(), None);
    match instantiate(&module, &mut store) {
        Err(error) if !store.data().outgrown() => Err(error),
        _ => Ok(()),
    }
}

pub fn run(code: &[u8], job: &Job, request: Vec<u8>) -> Result<()> {
    let module = compile(code)?;
    let mut wasi = host::wasi(job);
    wasi.push_arg(&job.kind)?;
    wasi.set_stdin(Box::new(ReadPipe::from(request)));
    wasi.set_stdout(Box::new(job.output.clone()));
    wasi.set_stderr(Box::new(job.log.clone()));
    folder::grant(&wasi, job)?;

    let mut store = host::store(module.engine(), wasi, Some(job.clone()));
    let ran = instantiate(&module, &mut store).and_then(|instance| execute(instance, &mut store, job));
    ensure!(
        !store.data().outgrown(),
        "it asked for more than its memory limit of {} MiB (limits.memory_mib)",
        job.spec.limits.memory_mib
    );
    ran
}

fn compile(code: &[u8]) -> Result<Module> {
    ensure!(code.starts_with(b"\0asm"), "it is not a WASM binary: compile it for wasm32-wasi (WASI preview 1)");
    let mut config = Config::default();
    // A start section would run before `_start`, where it could not be paused to look at the clock.
    config.consume_fuel(true).allow_start_fn(false).compilation_mode(CompilationMode::Eager);
    let module = Module::new(&Engine::new(&config), code).map_err(|error| anyhow!("it is not valid WASM: {error}"))?;
    match module.get_export("_start") {
        Some(ExternType::Func(start)) if start.params().is_empty() && start.results().is_empty() => {}
        _ => bail!("it exports no `_start` function: build it as a WASI command, with a `main`"),
    }
    ensure!(
        module.imports().len() == 0 || matches!(module.get_export("memory"), Some(ExternType::Memory(_))),
        "it exports no `memory`, which its imports need"
    );
    Ok(module)
}

fn instantiate(module: &Module, store: &mut Store<Host>) -> Result<Instance> {
    host::linker(module.engine())?.instantiate_and_start(store, module).map_err(|error| match error.kind() {
        wasmi::errors::ErrorKind::Linker(_) => {
            anyhow!("it imports what Knarr lacks (there is WASI preview 1 and `knarr.run`): {error}")
        }
        _ => anyhow!("it cannot be loaded: {error}"),
    })
}

fn execute(instance: Instance, store: &mut Store<Host>, job: &Job) -> Result<()> {
    let start = instance.get_func(&*store, "_start").context("it exports no `_start` function")?;
    let limit = job.spec.limits.fuel;
    let mut reserve = limit.saturating_sub(FUEL_SLICE);
    store.set_fuel(limit - reserve)?;
    let mut state = start.call_resumable(&mut *store, &[], &mut []);
    loop {
        match state {
            Ok(ResumableCall::Finished) => return Ok(()),
            Ok(ResumableCall::HostTrap(stopped)) => return ended(stopped.host_error(), job),
            Err(error) => return ended(&error, job),
            Ok(ResumableCall::OutOfFuel(paused)) => {
                job.time_left()?;
                let left = reserve + store.get_fuel()?;
                ensure!(left >= paused.required_fuel(), "it used up its fuel of {limit} instructions (limits.fuel)");
                reserve = left.saturating_sub(FUEL_SLICE.max(paused.required_fuel()));
                store.set_fuel(left - reserve)?;
                state = paused.resume(&mut *store, &mut []);
            }
        }
    }
}

fn ended(error: &wasmi::Error, job: &Job) -> Result<()> {
    match (error.i32_exit_status(), error.as_trap_code()) {
        (Some(0), _) => Ok(()),
        // To a module, a folder that was not granted is merely missing, and its own message will say no more.
        (Some(status), _) => bail!("it ended with exit status: {status} (grants: {})", grants(&job.spec).join("; ")),
        (None, Some(trap)) => bail!("it crashed: {trap}"),
        (None, None) => bail!("{error}"),
    }
}
