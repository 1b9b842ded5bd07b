//! Chooses the mirror of Debian's archive to download from.

use std::env;
use std::process::Command;

use crate::{DEBIAN_SUITE, Result, Stage};

const DEFAULT_MIRROR: &str = "http://deb.debian.org/debian";

/// `$LINGER_DEBIAN_MIRROR`, else the mirror that the host uses, else Debian's default one.
pub(crate) fn find(stage: &Stage) -> Result<String> {
    if let Ok(mirror) = env::var("LINGER_DEBIAN_MIRROR")
        && !mirror.is_empty()
    {
        return Ok(mirror);
    }
    // Labels come from the host's package lists. A fresh container has none, so the second query
    // lists the sources without their labels.
    let format = "--format=$(REPO_URI)|$(RELEASE)|$(COMPONENT)|$(LABEL)";
    let mut targets = Command::new("apt-get");
    let mut listing = stage.capture_text(targets.args(["indextargets", format]))?;
    listing += &stage.capture_text(targets.arg("--no-release-info"))?;
    Ok(debian_mirror_in(&listing).unwrap_or(DEFAULT_MIRROR).into())
}

fn debian_mirror_in(listing: &str) -> Option<&str> {
    let targets = || {
        let lines = listing.lines();
        lines.filter_map(|line| <[&str; 4]>::try_from(line.split('|').collect::<Vec<_>>()).ok())
    };
    let labelled = targets().find(|[.., label]| *label == "Debian");
    let likely = targets().find(|[uri, release, component, _]| {
        (uri.ends_with("/debian/") || uri.ends_with("/debian.list/"))
            && ["bookworm", DEBIAN_SUITE].contains(release)
            && *component == "main"
    });
    labelled.or(likely).map(|[uri, ..]| uri)
}

#[cfg(test)]
mod tests {
    use super::debian_mirror_in;

    #[test]
    fn finds_debian_among_other_sources() {
        let others = "http://a.example/debian/|bookworm|stable|Vendor\n\
                      http://b.example/debian-security/|bookworm-security|main|Debian-Security\n\
                      http://c.example/ubuntu/|noble|main|Ubuntu\n";
        assert_eq!(debian_mirror_in(others), None);

        let unlabelled = format!("{others}http://d.example/debian/|trixie|main|$(LABEL)\n");
        assert_eq!(
            debian_mirror_in(&unlabelled),
            Some("http://d.example/debian/")
        );

        let labelled = format!("{unlabelled}http://e.example/pool/|stable|main|Debian\n");
        assert_eq!(debian_mirror_in(&labelled), Some("http://e.example/pool/"));
    }
}
