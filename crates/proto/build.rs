//! Compiles `proto/` with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

const ROOT: &str = "../../proto";
const PUBLIC: &[&str] = &[
    "flotilla/v1/access.proto",
    "flotilla/v1/admin.proto",
    "flotilla/v1/errors.proto",
    "flotilla/v1/groups.proto",
    "flotilla/v1/nodes.proto",
    "flotilla/v1/processors.proto",
    "flotilla/v1/schemas.proto",
    "flotilla/v1/tenants.proto",
    "flotilla/v1/records.proto",
    "flotilla/v1/transactions.proto",
];
const PEER: &[&str] = &["flotilla/peer/v1/peer.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={ROOT}");
    for files in [PUBLIC, PEER] {
        tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(protox::compile(files, [ROOT])?)?;
    }
    let descriptors = prost::Message::encode_to_vec(&protox::compile(PUBLIC, [ROOT])?);
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors)?;
    Ok(())
}
