//! The root disk for a container image: the image's own tree, with linger's tools in `/usr/lib/linger`.

mod ext4;
mod launcher;
mod toolbox;

use std::io;
use std::path::PathBuf;

use linger_build_cache::{Cache, Error, Key, Result, files};
use linger_container_images::{Image, User};

use crate::embedded::Script;

const PACK: Script = Script {
    name: "pack-image.sh",
    text: include_str!("../../scripts/pack-image.sh"),
};
/// Raise this whenever this module, or the reader of images, makes another disk of the same image.
const FORMAT: &str = "1";
/// The disk can also take a whole run disk and a gibibyte more. That space is a hole in its file.
const FREE_MIB: u64 = 5632;
const FREE_INODES: usize = 150_000;

pub(crate) fn root_disk(cache: &Cache, image: &Image) -> Result<PathBuf> {
    let refuse = |cause: io::Error| match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::Io {
            action: "unpack",
            path: image.path.clone(),
            cause,
        },
        _ => Error::BadInput(format!(
            "cannot use the image {}: {cause}",
            image.path.display()
        )),
    };
    let short_id = image.id.get(.."sha256:".len() + 12).unwrap_or(&image.id);
    let key = toolbox::add_to_key(Key::new("image-disk", short_id))
        .inputs([FORMAT, PACK.text, &image.id]);
    let folder = cache.artefact(&key, "Unpacking the image", |stage| {
        let [spool, ours] = ["spool", "ours"].map(|it| stage.scratch().join(it));
        files::create_folder(&spool)?;
        let mut tree = image.unpack(&spool).map_err(refuse)?;
        let user = User::find(&image.user, &tree).map_err(refuse)?;

        let toolbox = toolbox::build(cache)?;
        stage.record_inputs_of(&toolbox);
        launcher::write(image, &user, &tree, &ours)?;
        toolbox::install(&mut tree, &[&toolbox, &ours], image, &user).map_err(refuse)?;

        let recipe = ext4::Recipe::of(&tree, stage.scratch()).map_err(refuse)?;
        let (commands, disk) = (
            stage.scratch().join("commands"),
            stage.output().join("root.ext4"),
        );
        files::write(&commands, &recipe.commands)?;
        let size_mib = (recipe.bytes >> 20) * 5 / 4 + FREE_MIB;
        let sizes = [
            size_mib.to_string(),
            (recipe.inodes + FREE_INODES).to_string(),
        ];
        stage.run(PACK.command(stage)?.arg(commands).args(sizes).arg(&disk))?;
        files::set_mode(&disk, 0o444)
    })?;
    Ok(folder.join("root.ext4"))
}
