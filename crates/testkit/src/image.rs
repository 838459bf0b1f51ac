//! Container images, made with no container engine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Where Linux distributions keep the CA roots. Images have them at the first.
const CA_ROOTS: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
/// As in `deploy/images/Containerfile`.
const ENVIRONMENT: [&str; 2] = ["PATH=/usr/bin", "MALLOC_MMAP_THRESHOLD_=131072"];
/// dnsmasq looks up `nobody`, even if it never becomes that.
const USERS: &str = "root:x:0:0::/:\nnobody:x:65534:65534::/:\nnonroot:x:65532:65532::/:\n";
/// The same files give the same archive.
const TAR: [&str; 6] =
    ["--create", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--mode=a+rX,go-w"];

/// An image of one layer, whose programs bring their libraries from this machine.
pub struct Image {
    folder: TempDir,
    entrypoint: Value,
}

impl Image {
    /// One that runs `entrypoint` as user 65532.
    pub fn new(entrypoint: &[&str]) -> Result<Self> {
        let image =
            Self { folder: TempDir::with_prefix("orlop-image-")?, entrypoint: json!(entrypoint) };
        fs::write(image.place("/etc/passwd")?, USERS)?;
        fs::write(image.place("/etc/group")?, "root:x:0:\nnogroup:x:65534:\nnonroot:x:65532:\n")?;
        Ok(image)
    }

    /// The image of one of Orlop's binaries. That of `orlop-pxe` has dnsmasq too.
    pub fn of_orlop(binary: &Path) -> Result<Self> {
        let image = Self::new(&["/orlop"])?;
        image.add_program(binary, "/orlop")?;
        output(Command::new("strip").arg(image.place("/orlop")?))?;
        let roots = CA_ROOTS
            .iter()
            .find(|path| Path::new(path).exists())
            .context("there are no CA roots; install ca-certificates")?;
        fs::copy(roots, image.place(CA_ROOTS[0])?)?;
        if binary.ends_with("orlop-pxe") {
            let dnsmasq = Path::new("/usr/sbin/dnsmasq");
            ensure!(
                dnsmasq.exists(),
                "the image of orlop-pxe takes {} from this machine; install dnsmasq",
                dnsmasq.display()
            );
            image.add_program(dnsmasq, "/usr/bin/dnsmasq")?;
        }
        Ok(image)
    }

    /// Adds a program at `path`, and the libraries that it loads at their own.
    pub fn add_program(&self, program: &Path, path: &str) -> Result<()> {
        fs::copy(program, self.place(path)?)?;
        fs::set_permissions(self.place(path)?, fs::Permissions::from_mode(0o755))?;
        // It fails for a static program, which needs none.
        let listing = String::from_utf8(Command::new("ldd").arg(program).output()?.stdout)?;
        ensure!(
            !listing.contains("not found"),
            "{} lacks a library:\n{listing}",
            program.display()
        );
        let mut libraries: BTreeSet<PathBuf> = listing
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
            .map(Into::into)
            .collect();
        // Before 2.34, glibc loads these to resolve names.
        if let Some(libc) = libraries.iter().find(|library| library.ends_with("libc.so.6")).cloned()
        {
            let plugins = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"]
                .map(|name| libc.with_file_name(name));
            libraries.extend(plugins.into_iter().filter(|plugin| plugin.exists()));
        }
        for library in libraries {
            fs::copy(&library, self.place(&library.to_string_lossy())?)?;
        }
        Ok(())
    }

    /// Writes an archive that `docker load`, `podman load` and `ctr images import` take.
    pub fn save(&self, names: &[String], archive: &Path) -> Result<()> {
        let file = |name: &str| self.folder.path().join(name);
        output(
            Command::new("tar")
                .args(TAR)
                .arg("--file")
                .arg(file("layer.tar"))
                .arg("-C")
                .arg(file("root"))
                .arg("."),
        )?;
        let digest = output(Command::new("sha256sum").arg(file("layer.tar")))?;
        let config = json!({
            "architecture": if std::env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" },
            "os": "linux",
            "config": { "Entrypoint": self.entrypoint, "User": "65532:65532", "Env": ENVIRONMENT },
            "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{digest:.64}")] },
        });
        fs::write(file("config.json"), config.to_string())?;
        fs::write(
            file("manifest.json"),
            json!([{ "Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"] }])
                .to_string(),
        )?;
        let members = ["manifest.json", "config.json", "layer.tar"];
        output(
            Command::new("tar")
                .args(TAR)
                .arg("--file")
                .arg(archive)
                .arg("-C")
                .arg(self.folder.path())
                .args(members),
        )
        .map(drop)
    }

    /// Where a file of the image goes, with the folders above it made.
    fn place(&self, path: &str) -> Result<PathBuf> {
        let place = self.folder.path().join("root").join(path.trim_start_matches('/'));
        fs::create_dir_all(place.parent().context("it is no file's path")?)?;
        Ok(place)
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
