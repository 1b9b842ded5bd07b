//! What is known about a row beyond its own bytes and tags.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assessment {
    /// This is `None` if the row was not compared with a twin, or could not be.
    pub twins: Option<TwinFinding>,
    /// What the row is, if it gives the secret away although it is not readable.
    pub material: Option<String>,
    /// What the row holds, in a user's terms, such as "112 of the 128 bytes of the prime p, in
    /// reverse order". Every row with `material` has this, and so may a readable row.
    pub description: Option<String>,
}

named!(
    /// How a row compares with the same place in a *twin*, which is a play with another secret.
    ///
    /// - `Same`: the twin has the same bytes, so they do not depend on the secret.
    /// - `Chance`: the bytes depend on the secret, but they match it only by chance.
    /// - `Differs`: the bytes depend on the secret.
    /// - `Public`: they do, but the program has given them out or declared them public.
    TwinFinding { Same = "same", Chance = "chance", Differs = "differs", Public = "public" }
);
