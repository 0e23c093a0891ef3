"""vLLM's CPU platform without its compiled kernels. As it is out of tree, layers run in PyTorch."""

from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import PlatformEnum


class TestPlatform(CpuPlatform):
    _enum = PlatformEnum.OOT
    simple_compile_backend = "eager"

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        return True

    @classmethod
    def get_device_communicator_cls(cls):
        return "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        """As on CUDA, a back end that the configuration names wins."""
        return selected_backend.get_path() if selected_backend else "vllm_test_platform.attention.Backend"

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = "vllm_test_platform.worker.Worker"
        vllm_config.scheduler_config.async_scheduling = False
        vllm_config.compilation_config.cudagraph_capture_sizes = []
        vllm_config.kernel_config.enable_jit_warmup = False
        if vllm_config.cache_config.kv_cache_memory_bytes is None:
            vllm_config.cache_config.kv_cache_memory_bytes = 256 << 20

    @classmethod
    def update_block_size_for_backend(cls, vllm_config):
        super(CpuPlatform, cls).update_block_size_for_backend(vllm_config)  # as on CUDA
