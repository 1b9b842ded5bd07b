//! The command line of `linger exec`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use linger_scenario_format::Kernel;

use super::{Play, Results};

#[derive(Args)]
#[command(
    after_help = r"In a TEXT or an argument, {{NAME}} stands for a secret. A TEXT may also contain the escapes \n, \r, \t, \e, \0 and \\.

Example: linger exec --secret pw=Zq7vK2xW9pLm4RtY --stdin '{{pw}}\n' -- ./unlock"
)]
pub struct Exec {
    /// A binary or a script on the host, and its arguments; with --package, a bare name is looked up in the guest; with --image, it is the image's
    #[arg(
        required_unless_present = "image",
        trailing_var_arg = true,
        value_name = "PROGRAM"
    )]
    pub command: Vec<String>,
    /// Run in this container image: an OCI layout, or an archive from `docker save` or `podman save`. With no PROGRAM, its entry point runs
    #[arg(long, value_name = "PATH")]
    pub image: Option<PathBuf>,
    /// What the program reads on standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub stdin: Option<String>,
    #[command(flatten)]
    pub terminal: Terminal,
    /// Set an environment variable (may repeat)
    #[arg(long, value_name = "NAME=TEXT")]
    pub env: Vec<String>,
    /// Put a file on the guest's disk (may repeat)
    #[arg(long, value_name = "GUEST_PATH=TEXT")]
    pub file: Vec<String>,
    /// Declare a secret whose value is the contents of a file (may repeat)
    #[arg(long, value_name = "NAME=FILE")]
    pub secret_file: Vec<String>,
    /// Declare a secret that is born in the program. WHEN is `call` or `return`, POINTER is `arg1` to `arg6` or `result`, and LENGTH is a number or an argument (may repeat)
    #[arg(long, value_name = "NAME=FUNCTION:WHEN:POINTER:LENGTH")]
    pub secret_from: Vec<String>,
    /// Also search for a value that the program computes (may repeat)
    #[arg(long, value_name = "NAME=HEX")]
    pub watch: Vec<String>,
    /// Declare a function that allocates from the program's own pool, as in 'pool_alloc(pool, size)' (may repeat)
    #[arg(long, value_name = "SIGNATURE", requires = "pool_free")]
    pub pool_allocate: Vec<String>,
    /// Declare a function that frees to that pool, as in 'pool_free(pool, block)' or 'pool_reset(pool)' (may repeat)
    #[arg(long, value_name = "SIGNATURE", requires = "pool_allocate")]
    pub pool_free: Vec<String>,
    /// Copy a file or a folder into the guest (may repeat)
    #[arg(long, value_name = "HOST[:GUEST]")]
    pub copy: Vec<String>,
    /// Make --copy keep modes, symbolic links and empty folders
    #[arg(long, requires = "copy")]
    pub preserve: bool,
    /// Take the program's folder along, or the one above it if that is `bin`, for a runtime that looks beside itself
    #[arg(long)]
    pub with_folder: bool,
    /// Install a Debian 13 package in the guest (may repeat)
    #[arg(long, value_name = "NAME")]
    pub package: Vec<String>,
    /// Run on the host's C library, even if the guest's is new enough
    #[arg(long)]
    pub host_libc: bool,
    /// Also check each time that this function returns (may repeat)
    #[arg(long, value_name = "FUNCTION")]
    pub at: Vec<String>,
    /// Also check at a snapshot that the program takes itself, or at `after`; `releases` checks the memory that it gives back (may repeat)
    #[arg(long, value_name = "SNAPSHOT")]
    pub check: Vec<String>,
    /// Also fail on releases, and on any byte that depends on a secret and is not public, tainted or not
    #[arg(long)]
    pub strict: bool,
    /// The value that a secret has in the twin run, if the program refuses one that is made up (may repeat)
    #[arg(long, value_name = "NAME=VALUE")]
    pub twin: Vec<OsString>,
    /// The forms of residue that fail the check: plain, encoded, transformed or derived [default: every copy that gives the secret away]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub forms: Vec<String>,
    /// Check only those of the program's rows in the view `residue` that match this SQL condition
    #[arg(long = "where", value_name = "SQL")]
    pub condition: Option<String>,
    /// Give a verdict even if --where matches no row in the whole run
    #[arg(long, requires = "condition")]
    pub may_be_empty: bool,
    /// Do not fail on the rows that match this SQL condition (may repeat)
    #[arg(long, value_name = "SQL")]
    pub allow: Vec<String>,
    /// The status with which the program must exit [default: 0]
    #[arg(long, value_name = "N")]
    pub status: Option<u8>,
    /// Text that the program's output must contain
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub expect: Option<String>,
    /// How much guest time the program may take [default: 2m]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<String>,
    /// The guest's RAM [default: 256]
    #[arg(long, value_name = "MIB")]
    pub memory_mib: Option<u32>,
    /// Also write the equivalent scenario to a file, including the values of its secrets
    #[arg(long, value_name = "FILE.toml")]
    pub save: Option<PathBuf>,
    /// The kernel to boot: debian, newest, secure or another that `linger list` names, or the path of a source tree, .deb or bzImage [default: debian]
    #[arg(long)]
    pub kernel: Option<Kernel>,
    #[command(flatten)]
    pub results: Results,
    #[command(flatten)]
    pub play: Play,
}

/// Each text to type, with the prompt to wait for before it. This is parsed without clap's derive
/// macro, which would lose the order of `--prompt` and `--tty`.
pub struct Terminal(pub Vec<(Option<String>, String)>);

impl Args for Terminal {
    fn augment_args(command: Command) -> Command {
        let option = |name: &'static str, help: &'static str| {
            let option = Arg::new(name).long(name).value_name("TEXT").help(help);
            option.action(ArgAction::Append).allow_hyphen_values(true)
        };
        command.args([
            option(
                "prompt",
                "Wait for the program to print this text before typing the next --tty",
            ),
            option(
                "tty",
                "Run the program on a terminal, and type this (may repeat)",
            ),
        ])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Terminal {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |name| {
            let values = matches.get_many::<String>(name).into_iter().flatten();
            matches.indices_of(name).into_iter().flatten().zip(values)
        };
        let unanswered = || {
            let kind = clap::error::ErrorKind::MissingRequiredArgument;
            clap::Error::raw(kind, "each --prompt needs a --tty after it, to answer it")
        };
        let (mut prompts, mut typing) = (placed("prompt").peekable(), Vec::new());
        for (at, text) in placed("tty") {
            let mut earlier = || prompts.next_if(|(before, _)| *before < at);
            typing.push((earlier().map(|(_, it)| it.clone()), text.clone()));
            if earlier().is_some() {
                return Err(unanswered());
            }
        }
        match prompts.next() {
            Some(_) => Err(unanswered()),
            None => Ok(Self(typing)),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
