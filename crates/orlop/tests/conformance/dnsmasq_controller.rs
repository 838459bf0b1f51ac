#[path = "../integration/pxe/lab.rs"]
mod lab;
#[path = "../integration/pxe/rows.rs"]
mod rows;

use orlop_testkit::Result;
use serde_json::Value;

use crate::common::our_crds;
use crate::{narrower, upstream};

#[tokio::test]
async fn our_crd_stores_all_that_theirs_does_and_theirs_will_do() -> Result<()> {
    let (mut crds, theirs) =
        (our_crds("pxe").await?, upstream("dnsmasq-controller/crds")?.remove(0));
    let schema = |crd: &Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    assert_eq!(narrower("", &schema(&crds[2]), &schema(&theirs)), [""; 0]);
    crds[2] = theirs;
    rows::check(crds).await
}
