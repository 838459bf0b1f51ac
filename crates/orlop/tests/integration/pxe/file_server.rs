use std::fs;
use std::os::unix::fs::symlink;

use orlop_testkit::{Orlop, Port, Result, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::lab::BINARY;

/// Sends the request as it is, which no HTTP client would. Returns the status and the body.
async fn ask(port: &Port, request: &str, header: &str) -> Result<(String, String)> {
    let mut stream = TcpStream::connect(port.address()).await?;
    stream
        .write_all(
            format!("{request} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{header}\r\n")
                .as_bytes(),
        )
        .await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
    Ok((head.split(' ').nth(1).unwrap_or_default().into(), body.into()))
}

#[tokio::test]
async fn it_streams_files_and_ranges_and_nothing_else() -> Result<()> {
    let (scratch, port) = (tempfile::tempdir()?, Port::reserve()?);
    let root = scratch.path().join("root");
    fs::create_dir_all(root.join("..data/folder"))?;
    fs::create_dir_all(scratch.path().join("root-beside"))?;
    for file in ["secret", "root-beside/secret", "root/..data/a b", "root/..data/folder/index.html"]
    {
        fs::write(scratch.path().join(file), "0123456789")?;
    }
    for (target, link) in [
        ("..data/a b", "a b"),
        ("..data/folder", "folder"),
        ("../secret", "out"),
        ("../root-beside", "beside"),
        ("/dev/zero", "zero"),
    ] {
        symlink(target, root.join(link))?;
    }
    fs::File::create(root.join("huge"))?.set_len(64 << 30)?;
    let orlop = Orlop::new(BINARY)
        .flag("listen", port.address().to_string())
        .flag("serve", format!("files={}", root.display()));
    let mut server = orlop.spawn(&["static-file-server"])?;

    assert_eq!(
        eventually("it answers", async || ask(&port, "GET /files/a%20b", "").await).await?,
        ("200".into(), "0123456789".into())
    );
    assert_eq!(
        ask(&port, "GET /files/a%20b", "Range: bytes=2-4\r\n").await?,
        ("206".into(), "234".into())
    );
    assert_eq!(ask(&port, "HEAD /files/a%20b", "").await?, ("200".into(), String::new()));
    assert_eq!(ask(&port, "PUT /files/a%20b", "").await?.0, "405");
    let absolute = format!("/{}", scratch.path().join("secret").display());
    for path in [
        "",
        "/",
        "/folder",
        "/folder/",
        "/../secret",
        "/%2e%2e/secret",
        "/folder/..%2f..%2fsecret",
        "/out",
        "/beside/secret",
        "/zero",
        "/..data/a%20b",
        "/a%00",
        &absolute,
    ] {
        assert_eq!(
            ask(&port, &format!("GET /files{path}"), "").await?,
            ("404".into(), String::new()),
            "{path}"
        );
    }

    // It is larger than any memory, so its start arrives only if it is streamed.
    let mut download = TcpStream::connect(port.address()).await?;
    download.write_all(b"GET /files/huge HTTP/1.1\r\nHost: x\r\n\r\n").await?;
    download.read_exact(&mut vec![0; 1 << 20]).await?;
    server.signal("TERM")?;
    download.read_exact(&mut vec![0; 32 << 20]).await?;
    Ok(())
}
