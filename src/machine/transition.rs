//! The steps by which a machine changes, and how the plan describes them.

/// How a machine gets from what it is to what is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    Create,
    CreateOnKeptData,
    NewSystem,
    NewSettings,
    /// Its system is gone.
    Recreate,
    /// The host would not start it as recorded.
    Redefine,
    /// It is not running.
    Start,
    /// The release has dropped it.
    Remove,
}

/// How the plan describes the transitions of one kind of machine.
#[derive(Clone, Copy)]
pub(crate) enum Wording {
    /// The host keeps its system and its data apart, and these are their names: "system disk" and "data disk".
    Hosted {
        system: &'static str,
        data: &'static str,
    },
    Custom(fn(Transition) -> &'static str),
}

impl Wording {
    pub fn describe(self, transition: Transition) -> String {
        match self {
            Self::Custom(describe) => describe(transition).to_owned(),
            Self::Hosted { system, data } => match transition {
                Transition::Create => "create".to_owned(),
                Transition::CreateOnKeptData => format!("create, with the {data} that was kept"),
                Transition::NewSystem => format!("a new {system}; its {data} stays"),
                Transition::NewSettings => "restart with new settings".to_owned(),
                Transition::Recreate => format!("make a new {system}, and install its apps again"),
                Transition::Redefine => "define its service again".to_owned(),
                Transition::Start => "start it".to_owned(),
                Transition::Remove => format!("remove; its {data} stays"),
            },
        }
    }
}
