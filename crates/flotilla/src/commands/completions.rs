//! `flotilla completions`.

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use crate::ui::output::print;

#[derive(Args)]
#[command(after_help = "For bash, put this in ~/.bashrc:  source <(flotilla completions bash)")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        // Given standard output itself, the generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "flotilla", &mut script);
        print(String::from_utf8_lossy(&script).trim_end())
    }
}
