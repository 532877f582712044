//! An LSB init script.

use std::path::Path;

use anyhow::{Context, Result};

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::Service;
use super::launcher::{self, HEADER};
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::ServiceSpec;
use super::status::Status;
use super::symlink::Symlink;
use super::tracked::{self, BOOT_ID, RECORD};
use crate::layout::Layout;
use crate::{fsx, process};

pub struct SysV;

impl ServiceRenderer for SysV {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        let service = Service { backend: Backend::SysV, spec, layout };
        let script = format!(
            r#"{HEADER}### BEGIN INIT INFO
# Provides:          {name}
# Required-Start:
# Required-Stop:
# Should-Start:      $local_fs $remote_fs $network{after}
# Should-Stop:       $local_fs $remote_fs $network{after}
# Default-Start:     2 3 4 5
# Default-Stop:      0 1 6
# Short-Description: {title}
### END INIT INFO
PATH={path}
record={record}

# A pid alone may have been given to another process; with its start time it is certain.
start_time() {{ sed -n 's/.*) [^Z] //p' "$1" 2>/dev/null | cut -d ' ' -f 19; }}
running() {{
    grep -qsf {BOOT_ID} "$record" || return
    pid=$(sed -n '2s/ .*//p' "$record")
    [ "$(start_time "/proc/$pid/stat")" = "$(start_time "$record")" ]
}}

start() {{
    running && return
    rm -f "$record"
    setsid -f {launch} </dev/null >/dev/null 2>&1
    for _ in $(seq 100); do
        [ -e "$record" ] && return
        sleep 0.1
    done
    return 1
}}

stop() {{
    if running; then
        kill -s {signal} "$pid"
        left={tenths}
        while running && [ $((left -= 1)) -ge 0 ]; do sleep 0.1; done
        kill -s KILL -- "-$pid" 2>/dev/null
    fi
    rm -f "$record"
}}

case ${{1-}} in
    start) start ;;
    stop) stop ;;
    restart | force-reload) stop && start ;;
    status) if running; then echo "{name} is running"; else echo "{name} is not running"; exit 3; fi ;;
    *) echo "Usage: $0 start|stop|restart|force-reload|status" >&2; exit 2 ;;
esac
"#,
            name = spec.name,
            after = String::from_iter(spec.after.iter().map(|other| format!(" {other}"))),
            title = spec.title(),
            path = process::SYSTEM_PATH,
            record = launcher::quote_path(&service.own(RECORD))?,
            launch = launcher::command(service)?,
            signal = spec.stop.signal,
            tenths = u64::from(spec.stop.timeout_secs) * 10,
        );
        let mut rendered = Rendered::default();
        rendered.file(script_of(service).to, 0o755, script);
        launcher::add(service, &mut rendered)?;
        rendered.verb(["update-rc.d", &spec.name, "defaults"]);
        rendered.verb(["service", &spec.name, "start"]);
        rendered.note("SysV init does not restart a service that exits");
        Ok(rendered)
    }
}

fn script_of(service: Service) -> Symlink {
    Symlink::in_etc(service, format!("init.d/{}", service.name()))
}

/// Has the distribution's own tool make or remove the links in the runlevels.
fn register(name: &str, wanted: bool) -> Result<()> {
    let tools = [
        ("update-rc.d", if wanted { vec![name, "defaults"] } else { vec!["-f", name, "remove"] }),
        ("chkconfig", vec![if wanted { "--add" } else { "--del" }, name]),
    ];
    let (tool, args) = tools.into_iter().find(|tool| process::find(tool.0).is_some()).context(NO_TOOL)?;
    process::command(tool).args(args).run_isolated()
}

const NO_TOOL: &str = "sysv needs update-rc.d or chkconfig: install one, or choose another --service-manager";

impl Driver for SysV {
    fn runs_here(&self, layout: &Layout) -> bool {
        let is_init = std::fs::read_to_string("/proc/1/comm").is_ok_and(|name| name == "init\n");
        layout.is_system() && is_init && ["/run/initctl", "/dev/initctl"].iter().any(|pipe| Path::new(pipe).exists())
    }

    fn problems(&self, _: &Layout) -> Vec<String> {
        let mut problems = launcher::problems(Backend::SysV, &["setsid"], None);
        problems.extend(process::find("update-rc.d").or(process::find("chkconfig")).is_none().then(|| NO_TOOL.into()));
        problems
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        driver::first_existing([layout.config_home(), "/etc".as_ref()].map(|etc| etc.join("init.d").join(name)))
    }

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        driver::write(service, rendered)?;
        script_of(service).make()
    }

    fn is_enabled(&self, service: Service) -> bool {
        let starts = |link: &std::path::PathBuf| {
            let name = link.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with('S') && name.get(3..) == Some(service.name())
        };
        script_of(service).is_made() && fsx::entries("/etc/rc3.d".as_ref()).is_ok_and(|links| links.iter().any(starts))
    }

    fn enable(&self, service: Service) -> Result<()> {
        // The tools keep the links that they find, also those by which an operator has turned the service off.
        if !self.is_enabled(service) {
            self.disable(service)?;
        }
        register(service.name(), true)
    }

    fn disable(&self, service: Service) -> Result<()> {
        if script_of(service).resolves() { register(service.name(), false) } else { Ok(()) }
    }

    fn start(&self, service: Service) -> Result<()> {
        let up = || process::command("/bin/sh").arg(script_of(service).to).arg("start").run_isolated();
        launcher::start(service, || tracked::ProcessTree::of(service).signal(), up)
    }

    fn stop(&self, service: Service) -> Result<()> {
        tracked::stop(service)
    }

    fn status(&self, service: Service) -> Result<Status> {
        Ok(tracked::status(service))
    }

    fn delete(&self, service: Service) -> Result<()> {
        script_of(service).delete(service)
    }
}
