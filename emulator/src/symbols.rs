//! Finds a misspelt kernel symbol in a script before the guest is booted.

use linger_introspection::Kernel;
use linger_observers::check_kernel_moment;
use linger_scenario_format::script::{Action, Moment, Script};
use memchr::memmem;

use crate::error::Error;
use crate::job::Job;

/// The moments in a script that name a symbol of the kernel, each with the words for its place.
pub fn kernel_moments(script: &Script) -> Vec<(String, &Moment)> {
    let mut moments = Vec::from_iter(script.steps.iter().filter_map(|step| match &step.action {
        Action::Snapshot {
            when: Some(moment), ..
        } if moment.process.is_none() => Some((step.label.clone(), moment)),
        _ => None,
    }));
    let births = script
        .births
        .iter()
        .filter(|it| it.moment.process.is_none());
    moments.extend(births.map(|it| (format!("the secret {}", it.name), &it.moment)));
    moments
}

pub fn check_kernel_symbols(job: &Job) -> Result<(), Error> {
    let moments = kernel_moments(&job.script);
    if moments.is_empty() {
        return Ok(());
    }
    let kernel = Kernel::load(&std::fs::read(&job.hardware.vmlinux)?)?;
    let listed = job
        .hardware
        .module_symbols
        .as_ref()
        .map(std::fs::read_to_string);
    let listed = listed.transpose()?.unwrap_or_default();
    // The user's modules lie in the archive uncompressed, so their string tables can be searched.
    let may_be_in_module = |name: &str| {
        listed.lines().any(|line| line == name)
            || memmem::find(&job.hardware.run_disk, format!("{name}\0").as_bytes()).is_some()
    };
    moments.into_iter().try_for_each(|(label, moment)| {
        check_kernel_moment(moment, &kernel, may_be_in_module)
            .map_err(|problem| Error::Symbol(format!("{label}: {problem}")))
    })
}
