//! All that a WASM module can call: WASI, held to the module's limits, and `knarr.run`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wasmi::{CallHook, Caller, Engine, Extern, Linker, ResourceLimiter, Store};
use wasmi_core::LimiterError;
use wasmi_wasi::wasi_common::sched::Subscription;
use wasmi_wasi::wasi_common::{Poll, Table, WasiSched};
use wasmi_wasi::{Error, WasiCtx};

use super::buffer::OutputBuffer;
use super::child;
use super::job::Job;
use super::protocol::Action;

/// What `knarr.run` returns when the program did not run, as a shell would.
const NOT_PERMITTED: i32 = 126;
const NOT_FOUND: i32 = 127;

/// The state behind a module's imports. Without a job it serves only to check them.
pub struct Host {
    wasi: WasiCtx,
    job: Option<Job>,
    memory: Budget,
}

impl Host {
    /// Whether the module asked for more memory than it may have.
    pub fn outgrown(&self) -> bool {
        self.memory.outgrown
    }
}

/// A WASI context with no files, arguments or environment.
pub fn wasi(job: &Job) -> WasiCtx {
    WasiCtx::new(wasmi_wasi::random_ctx(), wasmi_wasi::clocks_ctx(), Box::new(Waits(job.clone())), Table::new())
}

pub fn store(engine: &Engine, wasi: WasiCtx, job: Option<Job>) -> Store<Host> {
    let left = job.as_ref().map_or(0, |job| u64::from(job.spec.limits.memory_mib) << 20);
    let mut store = Store::new(engine, Host { wasi, job, memory: Budget { left, last: left, outgrown: false } });
    store.limiter(|host| &mut host.memory);
    // A call to the host costs little fuel, however long it takes.
    store.call_hook(|host, moment| match (&host.job, moment) {
        (Some(job), CallHook::CallingHost) => job.time_left().map(drop).map_err(trap),
        _ => Ok(()),
    });
    store
}

pub fn linker(engine: &Engine) -> Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmi_wasi::add_to_linker(&mut linker, |host: &mut Host| &mut host.wasi)?;
    linker.func_wrap(
        "knarr",
        "run",
        |mut caller: Caller<Host>, argv: u32, argv_len: u32, input: u32, input_len: u32, output: u32, len_at: u32| {
            run(&mut caller, (argv, argv_len), (input, input_len), output, len_at).map_err(trap)
        },
    )?;
    Ok(linker)
}

fn trap(error: anyhow::Error) -> wasmi::Error {
    wasmi::Error::new(format!("{error:#}"))
}

/// `knarr.run`. The number at `len_at` is the room at `output` on entry, and the output's full length on return.
fn run(caller: &mut Caller<Host>, argv: (u32, u32), input: (u32, u32), output: u32, len_at: u32) -> Result<i32> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory).context("it exports no memory")?;
    let (memory, host) = memory.data_and_store_mut(caller);
    let job = host.job.as_ref().context("it is not running")?;
    let room = u32::from_le_bytes((&*span(memory, (len_at, 4))?).try_into()?);
    span(memory, (output, room))?;

    let argv = span(memory, argv)?.to_vec();
    let printed = OutputBuffer::new("program's output", 8);
    let status = run_granted(job, &argv, span(memory, input)?, &printed)?;
    let printed = printed.take();
    let fits = room.min(printed.len() as u32);
    span(memory, (output, fits))?.copy_from_slice(&printed[..fits as usize]);
    span(memory, (len_at, 4))?.copy_from_slice(&(printed.len() as u32).to_le_bytes());
    Ok(status)
}

fn span(memory: &mut [u8], (start, length): (u32, u32)) -> Result<&mut [u8]> {
    let span = memory.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length as usize));
    span.context("it gave knarr.run an address outside its memory")
}

/// Runs `argv`, whose words each end in a zero byte, if the manifest grants its program.
fn run_granted(job: &Job, argv: &[u8], input: &[u8], output: &OutputBuffer) -> Result<i32> {
    ensure!(argv.len() <= 1 << 20, "it gave knarr.run over 1 MiB of arguments");
    let mut words = argv.strip_suffix(b"\0").unwrap_or(argv).split(|&byte| byte == 0).map(OsStr::from_bytes);
    let asked = words.next().unwrap_or_default();
    let program = (job.spec.run.iter().find(|granted| asked == granted.as_str()))
        .with_context(|| format!("it reached outside its grants: it may not run {asked:?}"))?;
    if job.action == Action::Plan {
        job.log.note(&format!("{program} was not run: a plan runs no programs"));
        return Ok(NOT_PERMITTED);
    }
    let mut command = crate::process::command(program);
    command.args(words);
    match child::spawn(command, job, input) {
        Ok(child) => {
            let status = child::finish(child, job, output)?;
            Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
        }
        Err(error) => {
            job.log.note(&format!("cannot run {program}: {error}"));
            Ok(NOT_FOUND)
        }
    }
}

/// The bytes left for all of a module's memories and tables together.
struct Budget {
    left: u64,
    /// What was left before the last growth.
    last: u64,
    outgrown: bool,
}

impl Budget {
    fn spend(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: u64,
    ) -> Result<bool, LimiterError> {
        self.last = self.left;
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let left = self.left.checked_sub(((desired - current) as u64).saturating_mul(unit));
        self.outgrown |= left.is_none();
        self.left = left.ok_or(LimiterError::ResourceLimiterDeniedAllocation)?;
        Ok(true)
    }

    /// Takes back the last growth, which did not happen. One that is paused for fuel is asked for again.
    fn refund(&mut self) -> Result<(), LimiterError> {
        self.left = self.last;
        Ok(())
    }
}

impl ResourceLimiter for Budget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool, LimiterError> {
        self.spend(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool, LimiterError> {
        self.spend(current, desired, maximum, 8)
    }

    fn memory_grow_failed(&mut self, _: &wasmi::errors::MemoryError) -> Result<(), LimiterError> {
        self.refund()
    }

    fn table_grow_failed(&mut self, _: &wasmi::errors::TableError) -> Result<(), LimiterError> {
        self.refund()
    }

    fn instances(&self) -> usize {
        1
    }

    fn tables(&self) -> usize {
        16
    }

    fn memories(&self) -> usize {
        16
    }
}

/// Lets a module wait, but not past its time limit.
struct Waits(Job);

#[async_trait::async_trait]
impl WasiSched for Waits {
    async fn poll_oneoff<'a>(&self, poll: &mut Poll<'a>) -> Result<(), Error> {
        // A module has only regular files and buffers, which are always ready.
        let mut ready = false;
        for subscription in poll.rw_subscriptions() {
            if let Subscription::Read(file) | Subscription::Write(file) = subscription {
                file.complete(1, wasmi_wasi::wasi_common::sched::RwEventFlags::empty());
                ready = true;
            }
        }
        match poll.earliest_clock_deadline().and_then(|clock| clock.duration_until()) {
            Some(duration) if !ready => self.sleep(duration).await,
            _ => Ok(()),
        }
    }

    async fn sched_yield(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn sleep(&self, duration: Duration) -> Result<(), Error> {
        if duration > self.0.time_left().map_err(Error::trap)? {
            return Err(Error::trap(self.0.out_of_time()));
        }
        std::thread::sleep(duration);
        Ok(())
    }
}
