use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use google_cloud_compute_v1::model::{
    FixedOrPercent, InstanceGroupManager, InstanceGroupManagerAggregatedList, InstanceTemplate,
};
use tokio::sync::Mutex;

use super::api::{Api, LIST};
use super::link::{BASE, Link, Location};
use super::{Options, config};
use crate::access::invalid;
use crate::memo::Memo;
use crate::requests::PageTokens;
use crate::{Conventions, Error, ErrorKind, Gap, Group, Image, Listing, NodeGroups, Tag};

pub(super) const MANAGERS: &str = "instanceGroupManagers";
const TEMPLATES_AT_ONCE: usize = 8;
/// How long direct reads reuse a listing's templates. A template cannot be edited.
const TEMPLATE_REUSE: Duration = Duration::from_secs(60);

/// The managed instance groups of one project, in all zones and regions.
///
/// A group's ID is its path from `projects/` on, and its tags are the labels that its instances get.
pub struct InstanceGroups {
    pub(super) api: Api,
    /// By the instance's numeric ID, the image of its boot disk.
    pub(super) boot_images: Memo<Option<String>>,
    pub(super) project: String,
    project_ids: Mutex<BTreeMap<String, String>>,
    last_templates: Mutex<Option<(Instant, Templates)>>,
}

type Templates = BTreeMap<Link, Result<Template, Error>>;

/// What we use of an instance template. The rest, with its start-up scripts, is not kept.
#[derive(Clone)]
pub(super) struct Template {
    pub(super) labels: BTreeMap<String, String>,
    pub(super) image: Image,
}

/// What we use of a managed instance group.
pub(super) struct Manager {
    pub(super) link: Link,
    pub(super) template: Result<Link, Error>,
    /// They override the template's.
    pub(super) labels: BTreeMap<String, String>,
    size: Option<i32>,
}

impl InstanceGroups {
    /// Reads `gce.conf` and finds the credentials.
    pub async fn new(options: &Options) -> Result<Self, Error> {
        let project = config::project(options)?;
        let api = Api::new(options).await?;
        let (boot_images, project_ids, last_templates) = Default::default();
        Ok(Self { api, boot_images, project, project_ids, last_templates })
    }

    /// The ID of a project that may be given by number, so that a group has one spelling.
    pub(super) async fn project_id(&self, project: &str) -> Result<String, Error> {
        if !project.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(project.into());
        }
        let mut known = self.project_ids.lock().await;
        if let Some(id) = known.get(project) {
            return Ok(id.clone());
        }
        let id = self.api.project_id(project).await?;
        known.insert(project.into(), id.clone());
        Ok(id)
    }

    pub(super) async fn read(
        &self,
        id: &str,
    ) -> Result<Option<(Manager, InstanceGroupManager)>, Error> {
        let link = link_to(id)?;
        let Some(manager) = self.api.manager(&link).await? else { return Ok(None) };
        Ok(Some((self.summarize(link, &manager).await?, manager)))
    }

    async fn summarize(
        &self,
        mut link: Link,
        manager: &InstanceGroupManager,
    ) -> Result<Manager, Error> {
        link.project = self.project_id(&link.project).await?;
        // With a canary there are two versions. The main one's size is only calculated.
        let is_given = |size: &FixedOrPercent| size.fixed.is_some() || size.percent.is_some();
        let main = manager
            .versions
            .iter()
            .find(|version| !version.target_size.as_ref().is_some_and(is_given));
        let main = main.or(manager.versions.first()).and_then(|v| v.instance_template.as_ref());
        let template = main.or(manager.instance_template.as_ref());
        let template = template.and_then(|url| Link::parse(url, "instanceTemplates"));
        let template = template.ok_or_else(|| invalid("the group names no instance template"));
        let all = manager.all_instances_config.as_ref().and_then(|all| all.properties.as_ref());
        let labels = all.iter().flat_map(|all| all.labels.clone()).collect();
        Ok(Manager { link, template, labels, size: manager.target_size })
    }

    async fn all_managers(&self, gaps: &mut Vec<Gap>) -> Result<Vec<Manager>, Error> {
        let project = self.project_id(&self.project).await?;
        let (mut managers, mut tokens, mut token) = (Vec::new(), PageTokens::default(), None);
        loop {
            let page = self.api.page(&project, token).await?;
            for (scope, code) in incomplete_scopes(&page) {
                let scope = Location::parse(scope).map(|at| format!("projects/{project}/{at}"));
                let cause = Error::new(ErrorKind::Unavailable, format!("{LIST} warned of {code}"));
                gaps.push(Gap::new(scope.unwrap_or_default(), cause));
            }
            for manager in page.items.values().flat_map(|list| &list.instance_group_managers) {
                // One with no usable link is skipped. A direct read still precedes any deletion.
                if let Some(link) =
                    manager.self_link.as_deref().and_then(|url| Link::parse(url, MANAGERS))
                {
                    managers.push(self.summarize(link, manager).await?);
                }
            }
            token = tokens.next(LIST, page.next_page_token.as_deref())?;
            if token.is_none() {
                return Ok(managers);
            }
        }
    }

    /// Fails only when throttled, as further reads would use up the next minute's quota too.
    async fn read_templates(&self, links: BTreeSet<Link>) -> Result<Templates, Error> {
        let home = self.project_id(&self.project).await?;
        let is_home = &|project: &str| project == home || project == self.project;
        let reads = stream::iter(links).map(|link| async move {
            match self.api.template(&link).await {
                Err(error) if error.asks_to_wait() && is_home(&link.project) => Err(error),
                // Quotas are per project, and another's must not hold up ours.
                Err(error) if error.asks_to_wait() => {
                    Ok((link, Err(Error::new(ErrorKind::Unavailable, error.summary()))))
                }
                read => Ok((link, read.map(Template::from))),
            }
        });
        reads.buffer_unordered(TEMPLATES_AT_ONCE).try_collect().await
    }
}

#[async_trait]
impl NodeGroups for InstanceGroups {
    async fn scope(&self) -> Option<String> {
        Some(format!("GCP project {}", self.project))
    }

    fn conventions(&self) -> Conventions {
        Conventions { image_prefix: BASE, ..Conventions::new("gce") }
    }

    async fn list(&self, owner: &Tag) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let managers = self.all_managers(&mut listing.gaps).await?;
        let links = managers.iter().filter_map(|manager| manager.template.clone().ok()).collect();
        let templates = self.read_templates(links).await?;
        for manager in &managers {
            match manager.to_group(&templates) {
                Ok(group) if group.tags.has(owner) => listing.groups.push(group),
                Ok(_) => {}
                Err(cause) => listing.gaps.push(Gap::new(manager.link.path(MANAGERS), cause)),
            }
        }
        listing.gaps.sort_by(|a, b| a.scope.cmp(&b.scope));
        listing.gaps.dedup_by(|a, b| a.scope == b.scope);
        *self.last_templates.lock().await = Some((Instant::now(), templates));
        Ok(listing)
    }

    async fn get(&self, id: &str) -> Result<Option<Group>, Error> {
        let Some((manager, _)) = self.read(id).await? else { return Ok(None) };
        let template = manager.template.clone()?;
        if let Some((listed, templates)) = &*self.last_templates.lock().await
            && listed.elapsed() < TEMPLATE_REUSE
            && templates.contains_key(&template)
        {
            return manager.to_group(templates).map(Some);
        }
        manager.to_group(&self.read_templates([template].into()).await?).map(Some)
    }
}

pub(super) fn link_to(id: &str) -> Result<Link, Error> {
    Link::parse(id, MANAGERS).ok_or_else(|| {
        invalid(
            "the ID is not a managed instance group's; give \
             projects/<project>/zones/<zone>/instanceGroupManagers/<name>",
        )
    })
}

impl Manager {
    fn to_group(&self, templates: &Templates) -> Result<Group, Error> {
        let template = templates.get(self.template.as_ref().map_err(Error::clone)?).cloned();
        let Template { labels, image } =
            template.ok_or_else(|| invalid("the template was not read"))??;
        // The cluster-autoscaler takes zonal groups only.
        let zonal = matches!(self.link.location, Location::Zone(_));
        Ok(Group {
            autoscaler_name: zonal.then(|| format!("{BASE}{}", self.link.path("instanceGroups"))),
            tags: labels.into_iter().chain(self.labels.clone()).collect(),
            size: self.size.map(i64::from),
            ..Group::new(self.link.path(MANAGERS), &self.link.name, image)
        })
    }
}

impl From<InstanceTemplate> for Template {
    fn from(template: InstanceTemplate) -> Self {
        let properties = template.properties.unwrap_or_default();
        let boot = properties.disks.iter().find(|disk| disk.boot == Some(true));
        let image =
            match boot.and_then(|disk| disk.initialize_params.as_ref()?.source_image.as_deref()) {
                Some(image) => Image::Known(image.strip_prefix(BASE).unwrap_or(image).into()),
                None => Image::Unavailable("the template's boot disk names none".into()),
            };
        Self { labels: properties.labels.into_iter().collect(), image }
    }
}

/// The scopes that a page admits to missing, each with its warning. `""` is the whole project.
pub(super) fn incomplete_scopes(page: &InstanceGroupManagerAggregatedList) -> Vec<(&str, String)> {
    let code = |code: Option<String>| code.unwrap_or_else(|| "an unnamed problem".into());
    let mut scopes: Vec<_> =
        page.unreachables.iter().map(|s| (s.as_str(), "UNREACHABLE".into())).collect();
    for (scope, list) in &page.items {
        let warning = list.warning.as_ref().map(|w| code(w.code.as_ref().map(ToString::to_string)));
        scopes.extend(warning.map(|code| (scope.as_str(), code)));
    }
    scopes.retain(|(_, code)| code != "NO_RESULTS_ON_PAGE");
    // A warning about the page as a whole is put down to those scopes, if there are any.
    let overall = page.warning.as_ref().map(|w| code(w.code.as_ref().map(ToString::to_string)));
    if let Some(code) = overall.filter(|code| code != "NO_RESULTS_ON_PAGE" && scopes.is_empty()) {
        scopes.push(("", code));
    }
    scopes
}
