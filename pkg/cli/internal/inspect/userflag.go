package inspect

import (
	"cmp"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// filterByUser lets kubectl's flag --user, which the command must have, name a submitter. kubectl's meaning stands where it would
// change the credentials: for a user of the kubeconfig other than the context's.
func filterByUser(cmd *cobra.Command, connection *genericclioptions.ConfigFlags, submitter *string) *cobra.Command {
	cmd.Flag("user").Usage = "list only the gangs of the user `NAME`; if that is another user of your kubeconfig, connect as that one, as kubectl does"
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		name := *connection.AuthInfoName
		if name == "" {
			return nil
		}
		// The connection's own loader would remember the flag.
		loader := genericclioptions.NewConfigFlags(false)
		loader.KubeConfig = connection.KubeConfig
		config, err := loader.ToRawKubeConfigLoader().RawConfig()
		if err != nil {
			return err
		}
		current := config.Contexts[cmp.Or(*connection.Context, config.CurrentContext)]
		if config.AuthInfos[name] != nil && (current == nil || current.AuthInfo != name) {
			cmd.PrintErrf("Your kubeconfig has a user %q, so --user chooses those credentials, and the gangs of all users are listed.\n", name)
			return nil
		}
		*submitter, *connection.AuthInfoName = name, ""
		return nil
	}
	return cmd
}
