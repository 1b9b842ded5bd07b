//! Makes secrets of bytes that the guest holds.

use linger_scenario_format::limits;
use linger_scenario_format::script::{Replacement, Script, Secret, numbered};

use crate::event::Effect;
use crate::observer::Heard;
use crate::scene::Scene;

pub struct Declarations {
    /// The name of the secret that this play follows.
    followed: Option<String>,
    /// The script's secrets, and those that have been declared. Any can be tainted again.
    secrets: Vec<Secret>,
    replacements: Vec<Replacement>,
    /// The names of the values that are only searched for.
    watched: Vec<String>,
}

impl Declarations {
    pub fn new(script: &Script, followed: Option<&str>) -> Self {
        Self {
            followed: followed.map(str::to_owned),
            secrets: script.secrets.clone(),
            replacements: script.replacements.clone(),
            watched: script.searched_names().map(str::to_owned).collect(),
        }
    }

    /// `advice` follows the message that the bytes are absent or zero. The instruction at
    /// `writer_pc` is reported as their writer.
    pub fn declare(
        &mut self,
        name: &str,
        (address, size, writer_pc): (u64, u64, u64),
        advice: &str,
        scene: &mut Scene,
    ) -> Heard {
        if !(1..=limits::SECRET_BYTES as u64).contains(&size) {
            return Err(format!(
                "a secret has 1 to {} bytes, not {size}",
                limits::SECRET_BYTES
            ));
        }
        let mut value = vec![0; size as usize];
        (scene.inspector().read(address, &mut value))
            .ok_or_else(|| format!("{name} is not all in RAM; {advice}"))?;
        if value.iter().all(|&byte| byte == 0) {
            return Err(format!("{name} is all zeros; {advice}"));
        }
        if let Some(replacement) = self.replacements.iter().find(|it| it.declared == value) {
            value.clone_from(&replacement.twin);
            let parts = scene.ram_parts(address, size).map(|(part, _)| part);
            scene.ask(Effect::Overwrite(parts.collect(), value.clone()));
        }
        let name_in_run = self.register(name, value, scene)?;
        if self.followed != Some(name_in_run) {
            return Ok(());
        }
        if !scene.is_tracking {
            return Err(format!("{name} is a secret that no step has sent yet"));
        }
        let parts = scene.ram_parts(address, size).map(|(part, _)| part);
        scene.ask(Effect::Taint(parts.collect(), writer_pc));
        Ok(())
    }

    /// Gives the name by which the run knows this value, and declares the secret if it is new. If
    /// another value has the name already, a number is added to it.
    fn register(
        &mut self,
        name: &str,
        value: Vec<u8>,
        scene: &mut Scene,
    ) -> Result<String, String> {
        let is_free = |name: &String| {
            let is_taken = |it: &Secret| it.name == *name && it.value != value;
            !self.watched.contains(name) && !self.secrets.iter().any(is_taken)
        };
        let mut names = (1..).map(|count| numbered(name, count));
        let name = names.find(is_free).unwrap_or_default();
        if self.secrets.iter().all(|it| it.name != name) {
            let mut secret = Secret::new(name.clone(), value);
            secret.open_with(&self.secrets);
            if self.secrets.len() + self.watched.len() >= limits::SECRETS {
                return Err(format!("a run has at most {} secrets", limits::SECRETS));
            }
            self.secrets.push(secret.clone());
            scene.ask(Effect::Declare(secret));
        }
        Ok(name)
    }
}
