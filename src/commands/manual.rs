//! `linger completions` and `linger manual`.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::output::print;

pub fn completions(shell: Shell) -> Result {
    let mut text = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "linger", &mut text);
    print(text)
}

/// Prints one man page, with a section for each command.
pub fn man_page() -> Result {
    let render = || {
        let (mut text, mut linger) = (
            Vec::new(),
            Arguments::command().disable_help_subcommand(true),
        );
        linger.build();
        let page = Man::new(linger.clone());
        page.render_title(&mut text)?;
        page.render_name_section(&mut text)?;
        page.render_synopsis_section(&mut text)?;
        page.render_options_section(&mut text)?;
        for command in linger.get_subcommands() {
            let name = format!("linger {}", command.get_name());
            text.extend(format!(".SH \"{}\"\n", name.to_uppercase()).bytes());
            let own_options = command.clone().mut_args(|it| match it.is_global_set() {
                true => it.hide(true),
                false => it,
            });
            let (mut part, page) = (Vec::new(), Man::new(own_options.bin_name(name)));
            page.render_description_section(&mut part)?;
            page.render_synopsis_section(&mut part)?;
            page.render_options_section(&mut part)?;
            text.extend(
                String::from_utf8_lossy(&part)
                    .replace("\n.SH ", "\n.SS ")
                    .bytes(),
            );
        }
        page.render_extra_section(&mut text)?;
        Ok::<_, std::io::Error>(text)
    };
    print(render().map_err(Failure::no_verdict)?)
}
