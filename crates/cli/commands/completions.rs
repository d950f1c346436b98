use crate::ui::terminal::out;

#[derive(clap::Args)]
pub struct Args {
    /// Which shell
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut grammar: clap::Command) {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut grammar, "qrspi", &mut script);
    out(String::from_utf8_lossy(&script).trim_end());
}
