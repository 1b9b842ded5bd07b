//! `linger list` lists the built-in scenarios, kernels, layers and named queries.

use linger_queries::{NamedQuery, ResultSet};
use linger_scenario_format::{Kernel, Layer, Options, Scenario, built_in_names};

use crate::failure::Result;
use crate::output::{Format, print_rows};

pub fn execute(format: Format) -> Result {
    let row = |texts: [&str; 3]| texts.map(|text| text.to_owned().into()).to_vec();
    let mut rows = Vec::new();
    for name in built_in_names() {
        let scenario = Scenario::load(name.as_ref(), &Options::default())?;
        rows.push(row(["scenario", name, &scenario.description]));
    }
    for (_, name, description) in Kernel::BUILT_IN {
        rows.push(row(["kernel", name, description]));
    }
    for layer in Layer::ALL {
        rows.push(row(["layer", layer.name(), layer.description()]));
    }
    for query in NamedQuery::ALL {
        rows.push(row(["query", query.name, query.description()]));
    }
    print_rows(
        &ResultSet::new(&["kind", "name", "description"], rows),
        format,
    )
}
