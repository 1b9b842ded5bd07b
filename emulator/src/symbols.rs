//! Finds a misspelt kernel symbol in a script before the guest is booted.

use linger_introspection::Kernel;
use linger_observers::check_kernel_moment;
use linger_scenario_format::script::Action;
use memchr::memmem;

use crate::error::Error;
use crate::job::Job;

pub fn check_kernel_symbols(job: &Job) -> Result<(), Error> {
    let mut moments = Vec::from_iter(job.script.steps.iter().filter_map(
        |step| match &step.action {
            Action::Snapshot {
                when: Some(moment), ..
            } if moment.process.is_none() => Some((step.label.clone(), moment)),
            _ => None,
        },
    ));
    let births = job
        .script
        .births
        .iter()
        .filter(|it| it.moment.process.is_none());
    moments.extend(births.map(|it| (format!("the secret {}", it.name), &it.moment)));
    if moments.is_empty() {
        return Ok(());
    }
    let kernel = Kernel::load(&std::fs::read(&job.hardware.vmlinux)?)?;
    let initramfs = std::fs::read(&job.hardware.initramfs)?;
    // Modules lie in these two archives uncompressed, so their string tables can be searched.
    let may_be_in_module = |name: &str| {
        let (archives, entry) = ([&initramfs, &job.hardware.run_disk], format!("{name}\0"));
        (archives.iter()).any(|archive| memmem::find(archive, entry.as_bytes()).is_some())
    };
    moments.into_iter().try_for_each(|(label, moment)| {
        check_kernel_moment(moment, &kernel, may_be_in_module)
            .map_err(|problem| Error::Symbol(format!("{label}: {problem}")))
    })
}
