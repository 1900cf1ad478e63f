BEGIN TRANSACTION;
CREATE TABLE cktune_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT cktune_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "cktune_version" VALUES('0004');
CREATE TABLE "environments" (
	id INTEGER NOT NULL,
	arch TEXT NOT NULL,
	backend TEXT NOT NULL,
	device TEXT NOT NULL,
	compute_units INTEGER NOT NULL,
	ck TEXT NOT NULL,
	compiler TEXT NOT NULL,
	flags TEXT NOT NULL,
	method TEXT NOT NULL,
	runtime TEXT DEFAULT '' NOT NULL,
	CONSTRAINT pk_environments PRIMARY KEY (id),
	CONSTRAINT uq_environments_arch UNIQUE (arch, backend, device, compute_units, ck, compiler, flags, method, runtime)
);
INSERT INTO "environments" VALUES(1,'gfx1030','cuda','Some GPU',100,'4fbfe2a1b5a49d324b3cc718','clang','','test','emulation 0123456789ab');
CREATE TABLE instances (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	device_op TEXT NOT NULL,
	signature JSON NOT NULL,
	params JSON NOT NULL,
	CONSTRAINT pk_instances PRIMARY KEY (id),
	CONSTRAINT uq_instances_digest UNIQUE (digest)
);
INSERT INTO "instances" VALUES(1,'abcfeee37ed21416c1952de347aef89f3d750052b15e78027ca87afcc9886979','DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK','{"dtype": "fp16", "ndim": 2, "layout": "NHWGC_GKYXC_NHWGK", "elementwise": "PassThrough", "specialization": "Default", "padding": "MNK"}','{"BlockSize": 16, "MPerBlock": 16, "NPerBlock": 8, "K0PerBlock": 4, "K1": 2, "M1PerThread": 2, "N1PerThread": 1, "KPerThread": 1, "M1N1ThreadClusterM1Xs": [2, 2], "M1N1ThreadClusterN1Xs": [2, 2], "ABlockTransferThreadSliceLengths_K0_M0_M1_K1": [2, 1, 2, 2], "ABlockTransferThreadClusterLengths_K0_M0_M1_K1": [2, 1, 8, 1], "ABlockTransferThreadClusterArrangeOrder": [1, 2, 0, 3], "ABlockTransferSrcAccessOrder": [1, 2, 0, 3], "ABlockTransferSrcVectorTensorLengths_K0_M0_M1_K1": [2, 1, 1, 2], "ABlockTransferSrcVectorTensorContiguousDimOrder": [1, 2, 0, 3], "ABlockTransferDstVectorTensorLengths_K0_M0_M1_K1": [1, 1, 1, 2], "BBlockTransferThreadSliceLengths_K0_N0_N1_K1": [2, 1, 1, 2], "BBlockTransferThreadClusterLengths_K0_N0_N1_K1": [2, 1, 8, 1], "BBlockTransferThreadClusterArrangeOrder": [1, 2, 0, 3], "BBlockTransferSrcAccessOrder": [1, 2, 0, 3], "BBlockTransferSrcVectorTensorLengths_K0_N0_N1_K1": [2, 1, 1, 2], "BBlockTransferSrcVectorTensorContiguousDimOrder": [1, 2, 0, 3], "BBlockTransferDstVectorTensorLengths_K0_N0_N1_K1": [1, 1, 1, 2], "CThreadTransferSrcDstAccessOrder": [0, 1, 2, 3, 4, 5], "CThreadTransferSrcDstVectorDim": 5, "CThreadTransferDstScalarPerVector": 1}');
INSERT INTO "instances" VALUES(2,'af4d6c98592690a1377efe5f0054edb89a9415086c45fd56f6898f778794bf36','DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK','{"dtype": "fp16", "ndim": 2, "layout": "NHWGC_GKYXC_NHWGK", "elementwise": "PassThrough", "specialization": "Default", "padding": "MNK"}','{"BlockSize": 256, "MPerBlock": 128, "NPerBlock": 64, "K0PerBlock": 16, "K1": 2, "M1PerThread": 4, "N1PerThread": 2, "KPerThread": 1, "M1N1ThreadClusterM1Xs": [8, 2], "M1N1ThreadClusterN1Xs": [8, 2], "ABlockTransferThreadSliceLengths_K0_M0_M1_K1": [8, 1, 1, 2], "ABlockTransferThreadClusterLengths_K0_M0_M1_K1": [2, 1, 128, 1], "ABlockTransferThreadClusterArrangeOrder": [1, 2, 0, 3], "ABlockTransferSrcAccessOrder": [1, 2, 0, 3], "ABlockTransferSrcVectorTensorLengths_K0_M0_M1_K1": [4, 1, 1, 2], "ABlockTransferSrcVectorTensorContiguousDimOrder": [1, 2, 0, 3], "ABlockTransferDstVectorTensorLengths_K0_M0_M1_K1": [1, 1, 1, 2], "BBlockTransferThreadSliceLengths_K0_N0_N1_K1": [8, 1, 1, 2], "BBlockTransferThreadClusterLengths_K0_N0_N1_K1": [2, 1, 64, 1], "BBlockTransferThreadClusterArrangeOrder": [1, 2, 0, 3], "BBlockTransferSrcAccessOrder": [1, 2, 0, 3], "BBlockTransferSrcVectorTensorLengths_K0_N0_N1_K1": [4, 1, 1, 2], "BBlockTransferSrcVectorTensorContiguousDimOrder": [1, 2, 0, 3], "BBlockTransferDstVectorTensorLengths_K0_N0_N1_K1": [1, 1, 1, 2], "CThreadTransferSrcDstAccessOrder": [0, 1, 2, 3, 4, 5], "CThreadTransferSrcDstVectorDim": 5, "CThreadTransferDstScalarPerVector": 2}');
INSERT INTO "instances" VALUES(3,'1c60c9243335cc02b2da6342829ed7c6842a2321978c1ad7590155347f756f04','DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK','{"dtype": "fp16", "ndim": 2, "layout": "NHWGC_GKYXC_NHWGK", "elementwise": "PassThrough", "specialization": "Default", "padding": "MNK"}','{"BlockSize": 16, "MPerBlock": 16, "NPerBlock": 8, "K0PerBlock": 4, "K1": 2, "M1PerThread": 2, "N1PerThread": 1, "KPerThread": 1, "M1N1ThreadClusterM1Xs": [2, 2], "M1N1ThreadClusterN1Xs": [2, 2], "ABlockTransferThreadSliceLengths_K0_M0_M1_K1": [2, 1, 2, 2], "ABlockTransferThreadClusterLengths_K0_M0_M1_K1": [2, 1, 8, 1], "ABlockTransferThreadClusterArrangeOrder": [1, 2, 0, 3], "ABlockTransferSrcAccessOrder": [1, 2, 0, 3], "ABlockTransferSrcVectorTensorLengths_K0_M0_M1_K1": [2, 1, 1, 1], "ABlockTransferSrcVectorTensorContiguousDimOrder": [1, 2, 0, 3], "ABlockTransferDstVectorTensorLengths_K0_M0_M1_K1": [1, 1, 1, 2], "BBlockTransferThreadSliceLengths_K0_N0_N1_K1": [2, 1, 1, 2], "BBlockTransferThreadClusterLengths_K0_N0_N1_K1": [2, 1, 8, 1], "BBlockTransferThreadClusterArrangeOrder": [1, 2, 0, 3], "BBlockTransferSrcAccessOrder": [1, 2, 0, 3], "BBlockTransferSrcVectorTensorLengths_K0_N0_N1_K1": [2, 1, 1, 2], "BBlockTransferSrcVectorTensorContiguousDimOrder": [1, 2, 0, 3], "BBlockTransferDstVectorTensorLengths_K0_N0_N1_K1": [1, 1, 1, 2], "CThreadTransferSrcDstAccessOrder": [0, 1, 2, 3, 4, 5], "CThreadTransferSrcDstVectorDim": 5, "CThreadTransferDstScalarPerVector": 1}');
CREATE TABLE jobs (
	id TEXT NOT NULL,
	state TEXT NOT NULL,
	request JSON NOT NULL,
	progress JSON,
	result JSON,
	error TEXT,
	owner TEXT,
	alive_at DOUBLE NOT NULL,
	created_at DOUBLE NOT NULL, digest TEXT, arch TEXT, backend TEXT, device TEXT, waiting_for TEXT,
	CONSTRAINT pk_jobs PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES('5c625e6524c1408c89295c1c7518c1a5','queued','{"problem": "convfp16 -n 1 -c 64 -H 544 -W 960 -k 64 -y 3 -x 3 -p 1 -q 1 -I NHWC -f NHWC -O NHWC -F 1", "arch": "gfx1030", "set": {"NPerBlock": 64}}',NULL,NULL,NULL,NULL,0.0,1.79871416032887601848e+09,'a0afaed1ba6b3bfcf3448aeb375616d9665d9484004a16dfb3eef0f0f749d7a4','gfx1030',NULL,NULL,'its turn');
INSERT INTO "jobs" VALUES('a2c05b25b8d044438ed895be568bd176','cancelled','{"workload": [{"problem": "conv-fwd fp16 G=1 N=1 C=64 K=64 input=544x960 filter=3x3 pad=1x1", "weight": 2, "line": 3, "names": ["enc"]}], "arch": "gfx1030", "backend": "cuda", "pick": 1}','{"done": 3, "total": 9, "trials": 2, "seconds": 60.0, "best_ms": 4.0, "stock_ms": 8.0, "backend": "cuda", "timed_on": "Some GPU", "curve": [[2, 8.0], [3, 4.0]]}',NULL,NULL,'someone',1.79873102886711764333e+09,1.7987310288571982384e+09,'4a01c20ef38b10c076fa707f06db4279cca61cbbdd81b804150d9c6342df265a','gfx1030','cuda','Some GPU (100 compute units)',NULL);
CREATE TABLE measurements (
	id INTEGER NOT NULL,
	problem_id INTEGER NOT NULL,
	environment_id INTEGER NOT NULL,
	instance_id INTEGER NOT NULL,
	outcome TEXT NOT NULL,
	message TEXT NOT NULL,
	samples_ms JSON NOT NULL,
	resources JSON,
	nvidia JSON,
	created_at DOUBLE NOT NULL, job_id TEXT, is_final BOOLEAN DEFAULT 0 NOT NULL, error DOUBLE,
	CONSTRAINT pk_measurements PRIMARY KEY (id),
	CONSTRAINT fk_measurements_problem_id FOREIGN KEY(problem_id) REFERENCES problems (id),
	CONSTRAINT fk_measurements_environment_id FOREIGN KEY(environment_id) REFERENCES environments (id),
	CONSTRAINT fk_measurements_instance_id FOREIGN KEY(instance_id) REFERENCES instances (id)
);
INSERT INTO "measurements" VALUES(1,1,1,1,'ok','','[1.0, 2.0, 3.0]','{"vgprs": 100, "sgprs": 50, "lds_bytes": 4096, "scratch_bytes": 0, "vgpr_spills": 0, "sgpr_spills": 0}','{"registers": 120, "spill_bytes": 0}',1.79871416020017433172e+09,'a2c05b25b8d044438ed895be568bd176',1,1.25);
INSERT INTO "measurements" VALUES(2,1,1,2,'ok','','[4.0]','{"vgprs": 100, "sgprs": 50, "lds_bytes": 4096, "scratch_bytes": 0, "vgpr_spills": 0, "sgpr_spills": 0}','null',1.79871416024783754351e+09,'a2c05b25b8d044438ed895be568bd176',1,1.25);
INSERT INTO "measurements" VALUES(3,1,1,3,'wrong','invented','[]','null','null',1.79871416028787279133e+09,'a2c05b25b8d044438ed895be568bd176',0,NULL);
INSERT INTO "measurements" VALUES(4,1,1,2,'ok','','[0.5]','{"vgprs": 100, "sgprs": 50, "lds_bytes": 4096, "scratch_bytes": 0, "vgpr_spills": 0, "sgpr_spills": 0}','null',1.79871416124783754355e+09,'a2c05b25b8d044438ed895be568bd176',0,1.25);
CREATE TABLE problems (
	id INTEGER NOT NULL,
	text TEXT NOT NULL,
	kind TEXT NOT NULL,
	CONSTRAINT pk_problems PRIMARY KEY (id),
	CONSTRAINT uq_problems_text UNIQUE (text)
);
INSERT INTO "problems" VALUES(1,'conv-fwd fp16 G=1 N=1 C=64 K=64 input=544x960 filter=3x3 pad=1x1','conv-fwd fp16 2d');
CREATE TABLE winners (
	id INTEGER NOT NULL,
	problem_id INTEGER NOT NULL,
	environment_id INTEGER NOT NULL,
	best_id INTEGER NOT NULL,
	stock_id INTEGER,
	stock_tried INTEGER NOT NULL,
	stock_shipped INTEGER NOT NULL,
	created_at DOUBLE NOT NULL, stock_open INTEGER DEFAULT '0' NOT NULL,
	CONSTRAINT pk_winners PRIMARY KEY (id),
	CONSTRAINT fk_winners_problem_id FOREIGN KEY(problem_id) REFERENCES problems (id),
	CONSTRAINT fk_winners_environment_id FOREIGN KEY(environment_id) REFERENCES environments (id),
	CONSTRAINT fk_winners_best_id FOREIGN KEY(best_id) REFERENCES measurements (id),
	CONSTRAINT fk_winners_stock_id FOREIGN KEY(stock_id) REFERENCES measurements (id)
);
INSERT INTO "winners" VALUES(1,1,1,1,2,1,3,1.79871416030688214301e+09,2);
CREATE TABLE withdrawals (
	id INTEGER NOT NULL,
	measurement_id INTEGER NOT NULL,
	created_at DOUBLE NOT NULL,
	CONSTRAINT pk_withdrawals PRIMARY KEY (id),
	CONSTRAINT uq_withdrawals_measurement_id UNIQUE (measurement_id),
	CONSTRAINT fk_withdrawals_measurement_id FOREIGN KEY(measurement_id) REFERENCES measurements (id)
);
INSERT INTO "withdrawals" VALUES(1,4,1798714170.5);
CREATE INDEX ix_problems_kind ON problems (kind);
CREATE INDEX ix_measurements_problem_id ON measurements (problem_id, environment_id);
CREATE INDEX ix_winners_problem_id ON winners (problem_id, environment_id);
CREATE INDEX ix_jobs_state ON jobs (state);
CREATE INDEX ix_jobs_created_at ON jobs (created_at);
CREATE INDEX ix_measurements_outcome ON measurements (outcome, id);
COMMIT;
