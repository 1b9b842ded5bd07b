//! Chooses the CSS class that colours a copy. `style.css` has one class for each kind of owner.

use linger_records::{Medium, Owner};

use crate::store::Holder;

pub fn of_holder(holder: &Holder) -> &'static str {
    of(holder.place, holder.owner)
}

pub fn of(place: Medium, owner: Option<Owner>) -> &'static str {
    let owner = match place {
        Medium::Ram => owner.unwrap_or(Owner::Unknown),
        Medium::Disk => Owner::File,
        _ => Owner::Device,
    };
    owner.name()
}
