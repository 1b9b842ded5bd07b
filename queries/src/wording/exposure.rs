//! Sums up one snapshot in a line for each secret, and a line for all the keys that were made from it.

use crate::store::Summary;

pub struct ExposureLine {
    pub name: String,
    /// How many of the secret's bytes are exposed, or how many of the keys are left.
    pub exposed: String,
    /// Whether each byte of the secret is exposed. This is empty for keys.
    pub flags: Vec<bool>,
    pub readable_bytes: u64,
    pub material_bytes: u64,
    pub other_bytes: u64,
}

impl ExposureLine {
    fn new(name: String, exposed: String, summaries: &[&Summary]) -> Self {
        let sum = |bytes: fn(&Summary) -> u64| summaries.iter().map(|it| bytes(it)).sum();
        Self {
            name,
            exposed,
            flags: Vec::new(),
            readable_bytes: sum(|it| it.recoverable_bytes - it.material_bytes),
            material_bytes: sum(|it| it.material_bytes),
            other_bytes: sum(|it| it.other_bytes),
        }
    }

    pub fn is_clean(&self) -> bool {
        self.readable_bytes + self.material_bytes == 0
    }
}

pub fn exposure_lines(summaries: &[Summary]) -> Vec<ExposureLine> {
    let mut lines = Vec::new();
    for summary in summaries.iter().filter(|it| it.origin.is_none()) {
        let (name, total) = (&summary.secret, summary.total_bytes);
        let exposed = format!("{} of {total}", summary.exposed.len());
        let flags = (0..total as u32).map(|at| summary.exposed.contains(&at));
        lines.push(ExposureLine {
            flags: flags.collect(),
            ..ExposureLine::new(name.clone(), exposed, &[summary])
        });
        let keys = Vec::from_iter(summaries.iter().filter(|it| it.is_key_from(name)));
        if !keys.is_empty() {
            let left = keys.iter().filter(|it| it.recoverable_bytes > 0).count();
            let exposed = format!("{left} of {}", super::count(keys.len() as u64, "key"));
            lines.push(ExposureLine::new(
                format!("keys from {name}"),
                exposed,
                &keys,
            ));
        }
    }
    lines
}
