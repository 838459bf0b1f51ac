/// Where the boot services run, and from what.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The namespace of the boot options and the boot services. The default is the context's.
    pub namespace: Option<String>,
    /// An image that has dnsmasq, and whose entrypoint is `orlop-pxe`.
    pub helper_image: String,
    /// Pull secrets, which must exist in that namespace.
    pub image_pull_secrets: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let helper_image = concat!("orlop-pxe:", env!("CARGO_PKG_VERSION")).into();
        Self { namespace: None, helper_image, image_pull_secrets: Vec::new() }
    }
}
