//! Works out the scope, endpoint and credentials from options, variables and `azure.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use azure_core::auth::Secret;
use serde_json::Value;
use url::Url;

use super::credentials::{Application, SignIn};
use crate::Error;
use crate::access::{TokenFile, endpoint, invalid, is_segment, read_config};

const USUAL_FILE: &str = "/etc/azure/azure.json";
/// Each cloud's name in `azure.json`, its Resource Manager and its sign-in host.
const CLOUDS: [(&str, &str, &str); 3] = [
    ("AzurePublic", "https://management.azure.com", "https://login.microsoftonline.com"),
    ("AzureChina", "https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    (
        "AzureUSGovernment",
        "https://management.usgovcloudapi.net",
        "https://login.microsoftonline.us",
    ),
];

/// Where to find scale sets. What is not given here is taken from `azure.json`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The subscription's ID.
    pub subscription: Option<String>,
    /// The resource group that holds the scale sets.
    pub resource_group: Option<String>,
    /// The path of `azure.json`, if not `/etc/azure/azure.json`.
    pub config_file: Option<PathBuf>,
    /// The URL of Resource Manager, if not the public cloud's.
    pub endpoint: Option<String>,
    /// A file with a bearer token, in place of signing in.
    pub token_file: Option<PathBuf>,
    /// The location of new scale sets.
    pub location: Option<String>,
}

#[derive(Debug)]
pub(super) struct Config {
    pub(super) subscription: String,
    pub(super) resource_group: String,
    /// Only creating a scale set needs it.
    pub(super) location: Result<String, Error>,
    pub(super) endpoint: Url,
    pub(super) sign_in: SignIn,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Config {
    pub(super) fn load(options: &Options) -> Result<Self, Error> {
        let (chosen, usual) = (options.config_file.as_deref(), Path::new(USUAL_FILE));
        let text = read_config(chosen, usual)?;
        let file = File::parse(chosen.unwrap_or(usual), text.as_deref().unwrap_or("{}"))?;
        Self::resolve(options, &file, &|name| std::env::var(name).ok().filter(|v| !v.is_empty()))
    }

    fn resolve(options: &Options, file: &File, variable: Variables<'_>) -> Result<Self, Error> {
        let scope = |given: &Option<String>, key, what, flag| {
            let fix = format!("set {flag}, or {key} in {}", file.path.display());
            match given.as_deref().map(|given| given.trim().to_owned()).or_else(|| file.get(key)) {
                Some(name) if is_segment(&name) => Ok(name),
                Some(name) => Err(invalid(format!("{name:?} is no valid Azure {what}; {fix}"))),
                None => Err(invalid(format!("no Azure {what} is set; {fix}"))),
            }
        };
        let subscription =
            scope(&options.subscription, "subscriptionId", "subscription", "--azure-subscription")?;
        let resource_group = scope(
            &options.resource_group,
            "resourceGroup",
            "resource group",
            "--azure-resource-group",
        )?;

        let name = file.get("cloud").unwrap_or_else(|| CLOUDS[0].0.into());
        let named = CLOUDS.iter().find(|(known, ..)| {
            let name = name.to_lowercase().replace("azurecloud", "azurepublic");
            name.trim_end_matches("cloud") == known.to_lowercase()
        });
        let url = match (&options.endpoint, file.get("resourceManagerEndpoint"), named) {
            (Some(given), ..) => endpoint("--cloud-endpoint", given)?,
            (None, Some(given), _) => endpoint("resourceManagerEndpoint", &given)?,
            (None, None, Some((_, url, _))) => endpoint("cloud", url)?,
            (None, None, None) => {
                return Err(invalid(format!(
                    "the Azure cloud {name:?} is unknown; set --cloud-endpoint"
                )));
            }
        };
        let by_host =
            CLOUDS.iter().find(|(_, known, _)| url.origin().ascii_serialization() == *known);
        let authority = by_host.or(named).unwrap_or(&CLOUDS[0]).2;
        let sign_in = match &options.token_file {
            Some(path) => SignIn::Token(TokenFile(path.clone())),
            None => sign_in(file, variable, authority)?,
        };
        let location = scope(&options.location, "location", "location", "--azure-location");
        Ok(Self { subscription, resource_group, location, endpoint: url, sign_in })
    }
}

/// Variables come first: they are the pod's own, while the file is often the node's.
fn sign_in(file: &File, variable: Variables<'_>, authority: &str) -> Result<SignIn, Error> {
    let application = || {
        let needed = |name, key| {
            let value = variable(name).or_else(|| file.get(key)).filter(|value| is_segment(value));
            value.ok_or_else(|| {
                invalid(format!(
                    "signing in to Azure needs {name}, or {key} in {}",
                    file.path.display()
                ))
            })
        };
        let host = variable("AZURE_AUTHORITY_HOST").unwrap_or_else(|| authority.into());
        Ok(Application {
            authority: endpoint("AZURE_AUTHORITY_HOST", &host)?,
            tenant: needed("AZURE_TENANT_ID", "tenantId")?,
            client: needed("AZURE_CLIENT_ID", "aadClientId")?,
        })
    };
    let federated = |path: String| Ok(SignIn::Workload(application()?, TokenFile(path.into())));
    let secret = |secret: String| Ok(SignIn::Secret(application()?, Secret::new(secret)));
    let managed = file.is_on("useManagedIdentityExtension");

    if let Some(path) = variable("AZURE_FEDERATED_TOKEN_FILE") {
        federated(path)
    } else if let Some(given) = variable("AZURE_CLIENT_SECRET") {
        secret(given)
    } else if let Some(path) = file
        .get("aadFederatedTokenFile")
        .filter(|_| file.is_on("useFederatedWorkloadIdentityExtension"))
    {
        federated(path)
    } else if let Some(given) =
        file.get("aadClientSecret").filter(|given| !managed && !given.eq_ignore_ascii_case("msi"))
    {
        secret(given)
    } else {
        let host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST").map(|host| Url::parse(&host));
        let host = host
            .transpose()
            .map_err(|_| invalid("AZURE_POD_IDENTITY_AUTHORITY_HOST is not a URL"))?;
        let identity = variable("AZURE_CLIENT_ID").or_else(|| file.get("userAssignedIdentityID"));
        Ok(SignIn::Managed { identity, host })
    }
}

/// `azure.json`. Its usual readers take YAML too, and keys in any case.
struct File {
    path: PathBuf,
    by_lowercase_key: BTreeMap<String, Value>,
}

impl File {
    fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let fields: BTreeMap<String, Value> = serde_json::from_str(text).or_else(|json| {
            // The parsers' own messages quote the file, which holds a secret.
            serde_saphyr::from_str(text).map_err(|_| {
                invalid(format!(
                    "{} is not a JSON or YAML object; check it near line {}",
                    path.display(),
                    json.line()
                ))
            })
        })?;
        let fields = fields.into_iter().map(|(key, value)| (key.to_lowercase(), value));
        Ok(Self { path: path.into(), by_lowercase_key: fields.collect() })
    }

    fn get(&self, key: &str) -> Option<String> {
        match self.by_lowercase_key.get(&key.to_lowercase())? {
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            Value::Null => None,
            other => Some(other.to_string()),
        }
    }

    fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(options: &Options, text: &str, variables: &[(&str, &str)]) -> Result<Config, Error> {
        let variable =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, v)| v.to_string());
        Config::resolve(options, &File::parse(Path::new("azure.json"), text)?, &variable)
    }

    #[test]
    fn the_scope_is_read_however_the_file_is_written_and_flags_win() {
        for text in [
            "{\r\n\t\"subscriptionId\": \"s\",\r\n\t\"resourceGroup\": \"rg\", \"vmType\": \"vmss\"\r\n}",
            r#"{"SubscriptionID": " s ", "resourcegroup": "rg", "cloud": "AZUREPUBLICCLOUD",}"#,
            "# ours\nsubscriptionId: s\nresourceGroup: rg\ncloud: ''\ntagsMap: {a: b}\n",
        ] {
            let config = resolve(&Options::default(), text, &[]).unwrap();
            let found = [&*config.subscription, &config.resource_group, config.endpoint.as_str()];
            assert_eq!(found, ["s", "rg", "https://management.azure.com/"], "{text}");
            let options = Options { resource_group: Some("mine".into()), ..Options::default() };
            assert_eq!(resolve(&options, text, &[]).unwrap().resource_group, "mine");
        }
    }

    #[test]
    fn a_bad_file_names_the_fix_and_not_its_secret() {
        for (text, fix) in [
            (r#"{"resourceGroup": "rg"}"#, "--azure-subscription"),
            (r#"{"subscriptionId": "s", "resourceGroup": "a/b"}"#, "--azure-resource-group"),
            (
                r#"{"subscriptionId": "s", "resourceGroup": "rg", "cloud": "Mars"}"#,
                "--cloud-endpoint",
            ),
            (
                r#"{"subscriptionId": "s", "resourceGroup": "rg", "aadClientSecret": "hunter2"}"#,
                "tenantId",
            ),
            ("{\n\"aadClientSecret\": \"hunter2\" \"a\": }", "line 2"),
        ] {
            let error = resolve(&Options::default(), text, &[]).unwrap_err().to_string();
            assert!(error.contains(fix) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn credentials_are_chosen_in_order() {
        let (federated, secret) =
            (("AZURE_FEDERATED_TOKEN_FILE", "/f"), ("AZURE_CLIENT_SECRET", "x"));
        for (more, variables, expected) in [
            (
                "aadClientSecret: x",
                &[federated, secret][..],
                "workload at login.microsoftonline.com",
            ),
            ("useManagedIdentityExtension: true", &[secret], "secret at login.microsoftonline.com"),
            ("aadClientSecret: x\ncloud: AzureChinaCloud", &[], "secret at login.chinacloudapi.cn"),
            (
                "aadFederatedTokenFile: /f\nuseFederatedWorkloadIdentityExtension: true",
                &[],
                "workload at login.microsoftonline.com",
            ),
            ("aadClientSecret: x\nuseManagedIdentityExtension: true", &[], "managed None"),
            ("aadClientSecret: msi\nuserAssignedIdentityID: u", &[], "managed Some(\"u\")"),
        ] {
            let text =
                format!("subscriptionId: s\nresourceGroup: g\ntenantId: t\naadClientId: c\n{more}");
            let host =
                |application: Application| application.authority.host_str().unwrap().to_owned();
            let chosen = match resolve(&Options::default(), &text, variables).unwrap().sign_in {
                SignIn::Workload(application, _) => format!("workload at {}", host(application)),
                SignIn::Secret(application, _) => format!("secret at {}", host(application)),
                SignIn::Managed { identity, .. } => format!("managed {identity:?}"),
                SignIn::Token(_) => "token".into(),
            };
            assert_eq!(chosen, expected, "{more}");
        }
    }
}
