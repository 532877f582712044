//! What Knarr's own executables and tests use beyond the promised library. Any release may change all of it.
//!
//! Each item is named here one by one, so that the compiler reports whatever else goes unused. The lint for
//! missing documentation takes these items for public ones, which is why some private modules allow it.

// The file: its format, its signatures, and its way across the gap.

pub mod archive {
    use crate::archive::pack::Watcher;
    use crate::archive::{Archive, Error, Packer};

    pub use crate::archive::entry::{Entry, EntryKind, Extent};
    pub use crate::archive::frame::{Compressor, Frame};
    pub use crate::archive::pack::feed::{Content, Feed, Owner, Stamp};
    pub use crate::archive::pack::folder::Folder as FolderFeed;
    pub use crate::archive::shared::SHARED_PART;
    pub use crate::archive::source::open as open_source;

    /// An archive's single frames.
    pub trait ArchiveExt {
        fn frames(&self) -> &[Frame];
        fn read_frame(&self, frame: &Frame) -> Result<Vec<u8>, Error>;
    }

    impl ArchiveExt for Archive {
        fn frames(&self) -> &[Frame] {
            Archive::frames(self)
        }

        fn read_frame(&self, frame: &Frame) -> Result<Vec<u8>, Error> {
            Archive::read_frame(self, frame)
        }
    }

    /// Packing entry by entry.
    pub trait PackerExt<'a> {
        fn add_feed(&mut self, name: &str, feed: &mut dyn Feed) -> crate::Result<()>;
        fn watch(&mut self, watcher: Watcher<'a>);
    }

    impl<'a> PackerExt<'a> for Packer<'a> {
        fn add_feed(&mut self, name: &str, feed: &mut dyn Feed) -> crate::Result<()> {
            Packer::add_feed(self, name, feed)
        }

        fn watch(&mut self, watcher: Watcher<'a>) {
            Packer::watch(self, watcher);
        }
    }

    pub mod limits {
        pub use crate::archive::limits::{DEPTH, ENTRIES, EXTENTS, FILE_BYTES, FRAME_BYTES};
    }
}

pub mod trust {
    pub use crate::trust::convert::openssh_lines;
    pub use crate::trust::key::TrustedKey;
    pub use crate::trust::policy::{Admission, Policy};
    pub use crate::trust::policy_error::PolicyError;
    pub use crate::trust::private::fingerprint as private_key_fingerprint;
    pub use crate::trust::rehearsal::{Rehearsed, SEAL_MARK, Unproven};
    pub use crate::trust::signature::{NAMESPACE, armor, check_algorithm, signed_data};
    pub use crate::trust::source::KeySource;
}

pub mod transit {
    pub use crate::transit::{DataLoss, InputFiles, not_a_patch, title, verify, whole_only};

    pub mod parity {
        pub use crate::transit::parity::{Percent, path_for, protect, restore};
    }
    pub mod patch {
        pub use crate::transit::patch::{COMPRESS_FRAMES, DiffOptions, Patch, compress_frames, diff};
    }
    pub mod volume {
        pub use crate::transit::volume::{PartSize, Plan, Split, Volumes, Wanted, split};
    }
}

// The product, as the bundler reads, checks and describes it.

pub mod product {
    pub use crate::certificate::Name as CertificateName;
    pub use crate::data::{check_data_path, external_link};
    pub use crate::product::machine::{DiskFormat, KvmSpec, MachineSpec};
    pub use crate::product::manifest::{ImageSpec, KeyChanges, ModuleSpec, Placement, Product, Requirements, Runtime};
    pub use crate::product::name::{check_name, check_variable};
    pub use crate::product::oci::OciSpec;
    pub use crate::product::ports::{health_host, health_port, written_ports};
    pub use crate::product::reach::Reach;
    pub use crate::product::redfish::RedfishSpec;
    pub use crate::product::settings::{SettingTable, Settings};
    pub use crate::product::ssh::SshSpec;
    pub use crate::product::terraform::TerraformSpec;
    pub use crate::product::value::{CertificateSpec, Constraint, ValueSpec};
    pub use crate::product::version::Version;

    pub mod cloud_config {
        pub use crate::product::cloud_config::{check, expand, packages, wants_network};
    }
    pub mod cluster {
        use crate::product::ComponentSpec;
        pub use crate::product::cluster::{CHART, ClusterSpec, OBJECTS, VALUES};

        /// The chart or the manifests that an app is, if it is either.
        pub fn of(app: &ComponentSpec) -> Option<&ClusterSpec> {
            app.cluster.as_deref()
        }

        pub fn set(app: &mut ComponentSpec, objects: ClusterSpec) {
            app.cluster = Some(Box::new(objects));
        }
    }

    pub mod compose {
        use crate::product::ComponentSpec;
        pub use crate::product::compose::{
            ComposeService, ComposeSpec, IMAGE_IDS, OWN_FOLDER, PROGRAM, PROJECT_FOLDER, VARIABLES, anonymous_volume,
            overlap, volume_folder,
        };

        /// The project that an app is, if it is one.
        pub fn of(app: &ComponentSpec) -> Option<&ComposeSpec> {
            app.compose.as_deref()
        }

        pub fn set(app: &mut ComponentSpec, project: ComposeSpec) {
            app.compose = Some(Box::new(project));
        }
    }

    pub mod yaml {
        pub use crate::product::yaml::{Body, Node};
    }

    pub mod yaml_data {
        pub use crate::product::yaml_data::{as_written, documents, objects, read};
    }

    pub mod part {
        pub use crate::product::part::{
            DESCRIPTION, DOCS, FLOW, HELM, PACKAGE_LIST, PROBE, PRODUCT, SBOM, TERRAFORM_FILE, app, app_packages,
            image, layer, machine, machine_packages, module, package_headers, providers, shared_file, terraform,
        };
    }
    pub mod template {
        pub use crate::product::template::{
            APP_NAMES, Reference, expand, has_filter, is_name, map_strings, names, placeholders,
        };
    }
}

pub mod flow {
    pub use crate::orchestration::flow::parse::{WrittenStep, written_steps};
    pub use crate::orchestration::flow::reader::{Fields, Plain, Read, choose, expect};
    pub use crate::orchestration::flow::source::{LineIndex, read_source};
    pub use crate::orchestration::flow::step::BUILT_IN_STEPS;
    pub use crate::orchestration::flow::syntax::{Body, Mistake, Node};

    /// Whether the step only adds to what a machine or an app is to be.
    pub fn only_declares(step: &crate::orchestration::Step) -> bool {
        step.only_declares()
    }
}

pub mod net {
    pub use crate::net::{Endpoint, Port};
}

pub mod registry {
    pub use crate::https::{agent as https_agent, provider as tls_provider, roots as tls_roots, unreachable};
    pub use crate::registry::challenge::{bearer_challenge, parameter as challenge_parameter, token_in};
    pub use crate::registry::response::{Transient, with_retries};
    pub use crate::registry::{Address, Reference, repository};
}

pub mod cluster {
    pub use crate::cluster::helm::post_renderer::{POST_RENDER, hooks_of, is_test, run as post_render};
    pub use crate::cluster::helm::program::{check_version as check_helm_version, command as helm_command};
    pub use crate::cluster::{Coming, images::named as images_of};
    pub use crate::install::cluster_plan::ClusterPlan;
    pub use crate::service::kubernetes::yaml::document as yaml_document;
    pub use crate::service::kubernetes::{ObjectId, check_release_name};

    pub mod template {
        pub use crate::service::kubernetes::template::{containers, of};
    }
}

pub mod docker {
    pub use crate::docker::draft::{Draft, Inputs, MOST_PARENTS, PARENT, UNNAMED, variables};
    pub use crate::docker::model::{definition, hosts_of, is_one_shot, is_plain_volume, unmounted_volumes};
    pub use crate::docker::program::find as find_compose;
    pub use crate::json::{entries, items, text};
}

// The lifecycle of a site.

pub mod backup {
    pub use crate::backup::{Backup, Contents, Damaged, Identities, Recipients, Writer};
}

pub mod lifecycle {
    pub use crate::error::{Failed, Refused};
    pub use crate::lifecycle::{
        Consent, Frontend, Installed, Installer, KeyChange, Migration, Options, Outcome, Purpose, Question, RUN_TRIAL,
        TrialReport, backup, change_keys, configure, export, in_order, install, judge, judge_for_restore, observe_site,
        open_backup, patch_base, plan, plan_repair, read_medium, rehearser, repair, require_trust, restore, rollback,
        run_trial, run_unpacked, scratch_file, switch, trace_unpacked, trial, uninstall, vouches_for,
    };
    pub use crate::orchestration::prepared::flow_of;
}

pub mod site {
    pub use crate::site::dotenv::entry as dotenv_entry;
    pub use crate::site::operate::{
        Status, Switch, certificate_authority, certificate_request, compose, follow_logs, installed_product, logs,
        public_status, shell, status, support_report, values,
    };
    pub use crate::site::plan::PlanReport;
    pub use crate::site::preflight::host_summary;
    pub use crate::site::{Answers, DesiredState, Given, ReleaseNotes, Site};
}

pub mod state {
    pub use crate::state::audit::read as read_audit_log;
    pub use crate::state::pins::load as load_pins;
    pub use crate::state::product_json::print as product_json;
}

pub mod log {
    pub use crate::log::Query;
    pub use crate::log::time::since;
    pub use crate::log::writer::{RUN_LOGGED, WRITE_LOG, run_logged, serve};
}

pub mod event {
    pub use crate::event::{Event, Events, STOP_ASKED};
}

// Apps, machines and modules.

pub mod install {
    pub use crate::install::container::run_container;
    pub use crate::install::outline::Outline;
    pub use crate::install::payload::{Loose, Payload};
    pub use crate::install::plan::AppPlan;
}

pub mod needs {
    pub use crate::install::needs::{Kind, Need, Needs, SystemLibraries, When, describe};
}

pub mod packages {
    pub use crate::install::packages::control::{installed as parse_status, parse as parse_control};
    pub use crate::install::packages::listing::{ListedPackage, Listing, read as read_listing};
    pub use crate::install::packages::package::{
        Alternative, Dependency, Format, HEADER_SUFFIX, Package, Relations, compare_rpm,
    };
    pub use crate::install::packages::solver::{Fault, simulate};
}

pub mod service {
    pub use crate::service::account::Account;
    pub use crate::service::hardening::check_relax;
    pub use crate::service::manager::Manager;
    pub use crate::service::spec::{check_reload_signal, check_signal};
    pub use crate::service::status::Status;
}

pub mod machine {
    pub use crate::machine::{Accel, run_vm};
}

pub mod qcow2 {
    pub use crate::disk::qcow2::{MAGIC, Qcow2};
}

pub mod appliance {
    pub use crate::appliance::export::Exported;
    pub use crate::appliance::first_boot::FirstBoot;
    pub use crate::appliance::format::{DRIVERS, Format, HOST_KEYS};
    pub use crate::appliance::system::SETTINGS;
}

pub mod link {
    pub use crate::link::{AgentOptions, Stub, serve, serve_ports};
}

pub mod module {
    pub use crate::module::{Action, Reply, Request, grants, run, validate_wasm};
}

// Throwaway sites.

pub mod sandbox {
    pub use crate::sandbox::{EngineKind, ROOT, Root, Sandbox, drop_privileges, gain_privileges, has_cgroups, run};
}

pub mod watch {
    pub use crate::watch::guest::{WATCH_GUESTS, attempt_in};
    pub use crate::watch::{Attempt, Kind, Origin, VENDOR_MARK, Watcher, use_as_name_server};
}

// Plumbing.

pub mod escape {
    pub use crate::escape::filter::Filter;
    pub use crate::escape::{dotenv, shell, xml};
}

pub mod fsx {
    pub use crate::fsx::{disk_bytes, draft_of, entries, exists, make_dir, remove, replace_with, write};
}

pub mod os_metadata {
    pub use crate::os_metadata::is_os_metadata;
}

pub mod poll {
    pub use crate::poll::until;
}

pub mod process {
    pub use crate::process::{Capture, Child, Command, SYSTEM_PATH, command, find, in_memory, is_executable};
}

pub mod sha256 {
    pub use crate::sha256::{Hashing, Sha256};
}

pub mod system {
    pub use crate::system::is_root;
}

pub mod text {
    pub use crate::text::{clean, count, printable, read, some_of, suggest};
}
