fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=muster");
    let descriptors = protox::compile(["muster/v1/services.proto"], ["."])?;
    tonic_prost_build::configure()
        .type_attribute(".muster.v1.Login", "#[derive(Eq, Hash)]")
        .compile_fds(descriptors)?;
    Ok(())
}
